//go:build machines

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"skein/internal/host"
	"skein/test/rig"
)

func rack(hosts ...string) string {
	return "provider {name: rack, type: static, hosts: [" + strings.Join(hosts, ", ") + "]}"
}

func metal(n int) string {
	return fmt.Sprintf("{name: metal, role: worker, providers: [rack], count: %d}", n)
}

func entry(m *rig.Machine, more string) string {
	return fmt.Sprintf("{name: %s, address: %s, key: {file: %q}%s}", m.Name(), m.Address, m.KeyFile, more)
}

// traces lists what Kubernetes or skein has on a host.
func traces(t *testing.T, m *rig.Machine) []string {
	t.Helper()
	return strings.Fields(m.Run(t, `
shopt -s nullglob
for f in /opt/skei[n] /var/lib/skei[n] /etc/{skei[n],kubernete[s]} /var/lib/{kubelet,etcd,containerd}/* /sys/class/net/{skein,veth}* \
  /etc/systemd/system/{skein-*,kubelet.servic[e],containerd.servic[e],*/*skein*}; do echo "$f"; done
cat /proc/[0-9]*/comm 2>/dev/null | grep -E '^(kube|containerd|haproxy|wireguard|etcd|pause|echo)' || true`))
}

// TestStaticWorkers puts two bare hosts beside a local control node.
func TestStaticWorkers(t *testing.T) {
	hosts := rig.New(t)
	front, back := hosts.Bare(t, "front"), hosts.Bare(t, "back")
	back.AddSudoUser(t, "admin")
	back.MoveSSH(t, 2222)
	l := newLab(t)
	good := entry(back, ", user: admin, port: 2222, nat: true, bastion: {user: root, address: "+front.Address+"}")

	// refused applies a manifest with one bad host, which must leave both untouched.
	refused := func(bad string, want ...string) func(*testing.T) {
		return func(t *testing.T) {
			l.write(t, rack(entry(front, ""), bad), controls(1), metal(2))
			contains(t, l.fails(t, apply...), append(want, "back")...)
			made, err := rig.Names(l.Home)
			must(t, err)
			same(t, "the local machines", made, nil)
			same(t, "the traces on the good host", traces(t, front), nil)
		}
	}
	stranger, err := host.NewKey()
	must(t, err)
	wrongKey := filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(wrongKey, stranger, 0o600))

	inOrder(t,
		scenario{"an unreachable host is named", refused(entry(back, ""), "refused", "check that the host is up")},
		scenario{"a wrong key is named", refused(strings.Replace(good, back.KeyFile, wrongKey, 1), "key")},
		scenario{"a range that would cut a host off is named", func(t *testing.T) {
			back.Run(t, "cp /etc/resolv.conf /run/resolv.conf; echo nameserver 10.40.0.53 >>/run/resolv.conf; mount --bind /run/resolv.conf /etc/resolv.conf")
			refused(good, "10.40.0.53", "network.pods")(t)
			back.Run(t, "umount /etc/resolv.conf")
		}},
		scenario{"a firewall that passes only pings is named", func(t *testing.T) {
			l.write(t, rack(entry(front, ""), good), controls(1), metal(2))
			front.Run(t, `mkdir -p /etc/systemd/system/skein-mesh.service.d
cat >/etc/systemd/system/skein-mesh.service.d/test.conf <<END
[Service]
ExecStartPost=/opt/skein/bin/nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; }; add rule ip wall in iifname skein0 meta l4proto tcp drop'
END`)
			contains(t, l.fails(t, apply...), "pings pass, but not TCP", "front")
			front.Run(t, "rm -r /etc/systemd/system/skein-mesh.service.d; systemctl daemon-reload; nft delete table ip wall")
		}},
		scenario{"the mended manifest builds the cluster", func(t *testing.T) {
			l.write(t, rack(entry(front, ""), good), controls(1), metal(2))
			l.ok(t, apply...)
			l.settled(t, "control-1", "front", "back")
		}},
		scenario{"a pod reaches a Service on the other host", func(t *testing.T) {
			l.loadEcho(t)
			l.serveOn(t, "front", "back")
			l.reaches(t, "front", "back")
		}},
		scenario{"a flushed firewall gets skein's rules back", func(t *testing.T) {
			front.Run(t, "nft delete table ip skein")
			eventually(t, func() error { return l.Run(t.Context(), "ssh", "demo", "front", "--", "nft list table ip skein").Err() })
		}},
		scenario{"a host's new port is used at once", func(t *testing.T) {
			back.Run(t, "sed -i /2222/d /etc/ssh/sshd_config.d/*")
			back.MoveSSH(t, 2223)
			l.edit(t, "2222", "2223")
			if out := l.ok(t, apply...); strings.Contains(out, "not answering") {
				t.Errorf("the plan used the old port:\n%s", out)
			}
		}},
		scenario{"another cluster is refused the host, and leaves it alone", func(t *testing.T) {
			other := newLab(t)
			other.write(t, rack(entry(front, "")), controls(1), metal(1))
			contains(t, other.fails(t, apply...), "belongs to cluster demo", l.status(t).ID)
			other.destroy(t)
			l.settled(t, "control-1", "front", "back")
		}},
		scenario{"destroy resets the hosts", func(t *testing.T) {
			if len(traces(t, back)) == 0 {
				t.Fatal("a host in use shows no traces")
			}
			l.destroy(t)
			same(t, "the traces on front", traces(t, front), nil)
			same(t, "the traces on back", traces(t, back), nil)
		}},
		scenario{"a host that was reset serves again", func(t *testing.T) {
			l.write(t, rack(entry(front, "")), "{name: metal, role: control, providers: [rack]}")
			l.ok(t, apply...)
			l.settled(t, "front")
			l.destroy(t)
		}},
	)
}
