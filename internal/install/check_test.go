package install

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"skein/internal/cluster"
)

const cloudHost = `os ID=ubuntu
os ID_LIKE=debian
os VERSION_ID="24.04"
memory MemTotal:        4000000 kB
route Iface	Destination	Gateway 	Flags	RefCnt	Use	Metric	Mask
route ens5	00000000	0100000A	0003	0	0	200	00000000
route ens4	00000000	0100000A	0003	0	0	100	00000000
route skein0	00004E0A	00000000	0001	0	0	0	0000FFFF
ipv4 |-- 10.0.0.0
ipv4 /24 link UNICAST
ipv4 |-- 10.0.0.7
ipv4 /32 host LOCAL
ipv4 |-- 127.0.0.1
ipv4 /32 host LOCAL
ipv4 |-- 10.0.0.7
ipv4 /32 host LOCAL
ipv6 20010db8000000000000000000000007 02 40 00 80 ens4
ipv6 fe800000000000000000000000000007 02 40 20 80 ens4
resolv nameserver 127.0.0.53
upstream nameserver 10.0.0.1
mtu ens4 1460
mtu ens5 9000
mtu skein0 1380
arch aarch64
cpu 2
free 5000000 4096 /var/lib
systemd yes
cgroup2 yes
port tcp 0016
port udp 192B
peer 0900280A
peer 0000000000000000FFFF00000800280A
peer B80D0120000000000000000001000000
`

func TestFacts(t *testing.T) {
	want := cluster.Facts{
		OS: "ubuntu", OSVersion: "24.04", Arch: "arm64", CPU: 2, Memory: 4000000 << 10,
		CgroupV2: true, Resolved: true, MTU: 1460, Addresses: []string{"10.0.0.7", "2001:db8::7"},
		Neighbours: []string{"0.0.0.0", "10.0.0.1", "10.40.0.8", "10.40.0.9", "10.78.0.0", "127.0.0.53"},
	}
	if diff := cmp.Diff(want, parseReport(cloudHost).facts()); diff != "" {
		t.Error(diff)
	}
	noDefault := strings.ReplaceAll(cloudHost, "00\t00000000\n", "00\t00FFFFFF\n")
	if mtu := parseReport(noDefault).mtu(); mtu != 1460 {
		t.Errorf("with no default route the MTU is %d", mtu)
	}
}

func TestJudge(t *testing.T) {
	for _, c := range []struct{ from, to, refusal string }{
		{"24.04", "22.04", ""},
		{"24.04", "20.04", `runs "ubuntu 20.04"`},
		{"ID=ubuntu", `ID="rocky"`, "use Debian 12"},
		{"aarch64", "riscv64", "its processor is riscv64"},
		{"systemd yes", "", "systemd isn't running"},
		{"cpu 2", "cloud-init busy", "cloud-init status"},
		{"4000000 kB", "480000 kB", "468 MiB of memory"},
		{"free 5000000", "free 256000", "/var/lib has only 1000 MiB free"},
		{"free 5000000", "installed yes\nfree 256000", ""},
		{"nameserver 127.0.0.53", "nameserver\t10.0.0.1", ""},
		{"nameserver 127.0.0.53", "nameserver 127.0.1.1", "/etc/resolv.conf has no nameserver"},
		{"nameserver 127.0.0.53", "# nameserver 10.0.0.1", "/etc/resolv.conf has no nameserver"},
		{"nameserver 10.0.0.1", "search example.com", "systemd-resolved has no nameserver"},
		{"cpu 2", "foreign /usr/bin/dockerd", "/usr/bin/dockerd"},
		{"udp 192B", "udp CA6C\nport tcp 192B", "TCP port 6443 is in use, and UDP port 51820 is in use"},
		{"udp 192B", "tcp 192B\ninstalled yes", "TCP port 6443"},
		{"udp 192B", "tcp 192B\ninstalled yes\nconfigured yes", ""},
	} {
		r := parseReport(strings.Replace(cloudHost, c.from, c.to, 1))
		switch err := r.judge(r.facts()); {
		case c.refusal == "" && err != nil:
			t.Errorf("%q was refused: %v", c.to, err)
		case c.refusal != "" && (!cluster.IsUserError(err) || !strings.Contains(err.Error(), c.refusal)):
			t.Errorf("%q gave %v, want %q", c.to, err, c.refusal)
		}
	}
}
