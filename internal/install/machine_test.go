//go:build machines

package install_test

import (
	"context"
	"strings"
	"testing"

	"skein/internal/cluster"
	"skein/internal/host"
	"skein/internal/install"
	"skein/internal/manifest"
	"skein/test/rig"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantUserError(t *testing.T, err error, words ...string) {
	t.Helper()
	if !cluster.IsUserError(err) {
		t.Fatalf("got %v, want a user's error", err)
	}
	for _, w := range words {
		if !strings.Contains(err.Error(), w) {
			t.Errorf("%q lacks %q", err, w)
		}
	}
}

// counted notes the names of the scripts that it runs.
type counted struct {
	host.Shell
	scripts []string
}

func (c *counted) Run(ctx context.Context, s host.Script) ([]byte, error) {
	c.scripts = append(c.scripts, s.Name)
	return c.Shell.Run(ctx, s)
}

// checked returns the spec of a worker that installs from the cached bundle.
func checked(t *testing.T, m *rig.Machine) install.Spec {
	t.Helper()
	facts, err := install.Check(t.Context(), m.Shell())
	must(t, err)
	if !facts.Container {
		t.Fatal("the machine doesn't know that it shares this computer's kernel")
	}
	return install.Spec{
		Cache: rig.Cache(), Facts: facts, Role: manifest.RoleWorker,
		Release: cluster.Release{Version: rig.Version, Source: manifest.SourceBundle},
	}
}

const invocation = "systemctl show -P InvocationID containerd"

// wantNoChange runs Ensure, and returns the scripts that it took.
func wantNoChange(t *testing.T, m *rig.Machine, spec install.Spec) []string {
	t.Helper()
	const look = invocation + "; find /opt/skein /etc/containerd /etc/systemd/system -type f -printf '%p %i %T@\\n'"
	before := m.Run(t, look)
	sh := &counted{Shell: m.Shell()}
	must(t, install.Ensure(t.Context(), sh, spec))
	if after := m.Run(t, look); after != before {
		t.Errorf("Ensure changed a settled host from\n%s\nto\n%s", before, after)
	}
	return sh.scripts
}

// everyProgram uses each program for real, by the path that units name.
const everyProgram = `cd /opt/skein/bin
./kubelet --version; ./haproxy -v; ./wireguard-go --version
./wg genkey | ./wg pubkey
./ip address show lo
./ping -c 1 127.0.0.1
./conntrack --version
./nft add table ip probe; ./nft delete table ip probe
./iptables -t nat -N PROBE; ./iptables -t nat -X PROBE; ./iptables -m comment --help; ./ip6tables --version
PATH=/usr/local/bin:/usr/bin; kubeadm version; kubectl version --client; ctr version`

// runPod has a kubelet without a cluster run the image, and returns once the
// pod answers at its address.
func runPod(t *testing.T, m *rig.Machine, image string) {
	t.Helper()
	_, err := m.Shell().Run(t.Context(), host.Script{Name: "run a pod", Files: []host.File{
		{Path: "/etc/systemd/system/kubelet.service.d/alone.conf", Mode: 0o644, Data: []byte(
			"[Service]\nExecStart=\nExecStart=/opt/skein/bin/kubelet --config=/var/lib/kubelet/config.yaml\n")},
		{Path: "/var/lib/kubelet/config.yaml", Mode: 0o644, Data: []byte(`{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
			"staticPodPath": "/etc/kubernetes/manifests", "cgroupDriver": "systemd", "failSwapOn": false, "imageGCHighThresholdPercent": 100,
			"evictionHard": {"nodefs.available": "0%"}, "authentication": {"webhook": {"enabled": false}}, "authorization": {"mode": "AlwaysAllow"}}`)},
		{Path: "/etc/cni/net.d/10-test.conflist", Mode: 0o644, Data: []byte(`{"cniVersion": "0.4.0", "name": "pods", "plugins": [
			{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.250.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}},
			{"type": "portmap", "capabilities": {"portMappings": true}}]}`)},
		{Path: "/etc/kubernetes/manifests/echo.yaml", Mode: 0o644, Data: []byte(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "echo"},
			"spec": {"containers": [{"name": "echo", "image": "` + image + `", "imagePullPolicy": "Never", "ports": [{"containerPort": 8080, "hostPort": 8080}]}]}}`)},
	}, Text: `systemctl daemon-reload; systemctl restart containerd kubelet
ask() { exec 3<>"/dev/tcp/$1/8080" && printf 'GET / HTTP/1.0\r\n\r\n' >&3 && grep -q ^echo- <&3; }
until address=$(basename /var/lib/cni/networks/pods/10.*) && [[ $address != *'*' ]] && (ask "$address") 2>/dev/null; do
  ((SECONDS < 60)) || { journalctl -u kubelet -u containerd -p warning..info -o cat | grep -i 'err\|fail' | tail -n 8 >&2; exit 1; }
  sleep 0.1
done
(ask ` + m.Address + `)
[[ $(systemctl list-units --no-legend 'cri-containerd-*.scope' | wc -l) == 2 ]]`})
	must(t, err)
}
