package local

import (
	"net/netip"
	"strings"
	"testing"

	"skein/internal/manifest"
)

var prefix = netip.MustParsePrefix

func TestComplete(t *testing.T) {
	for name, tc := range map[string]struct {
		settings Settings
		machines int
		want     string
	}{
		"defaults":            {Settings{}, 252, ""},
		"too many for a /24":  {Settings{}, 253, "subnet: a /24 holds 252 machines, and the pools may need 253"},
		"a larger subnet":     {Settings{Subnet: prefix("10.77.4.0/22")}, 1020, ""},
		"small MTU":           {Settings{MTU: 576}, 1, "mtu: an MTU of 576 is out of range"},
		"public subnet":       {Settings{Subnet: prefix("203.0.113.0/24")}, 1, "subnet: 203.0.113.0/24 is not a private IPv4 range"},
		"IPv6 subnet":         {Settings{Subnet: prefix("fd00::/24")}, 1, "subnet: fd00::/24 is not a private IPv4 range"},
		"wider than a bridge": {Settings{Subnet: prefix("10.77.0.0/16")}, 1, "subnet: 10.77.0.0/16 is too large or too small"},
		"host bits":           {Settings{Subnet: prefix("10.77.0.1/24")}, 1, "subnet: 10.77.0.1/24 does not begin at the start of its range"},
		"inside the mesh":     {Settings{Subnet: prefix("10.78.3.0/24")}, 1, "subnet: 10.78.3.0/24 overlaps the cluster's range 10.78.0.0/16"},
	} {
		t.Run(name, func(t *testing.T) {
			c := &manifest.Cluster{Spec: manifest.Spec{
				Network: manifest.Network{Mesh: prefix("10.78.0.0/16")},
				Pools:   []manifest.Pool{{Providers: []string{"lab"}, Count: &tc.machines}},
			}}
			var got []string
			for _, f := range tc.settings.Complete(manifest.Provider{Name: "lab"}, c) {
				got = append(got, f.Path+": "+f.Message)
			}
			if strings.Join(got, "\n") != tc.want || tc.settings.MTU == 0 {
				t.Errorf("got %q with MTU %d, want %q", got, tc.settings.MTU, tc.want)
			}
		})
	}
}

func TestFreeSubnet(t *testing.T) {
	for want, taken := range map[string][]netip.Prefix{
		"10.77.1.0/24":  nil,
		"10.77.4.0/24":  {prefix("10.77.1.9/32"), prefix("10.77.2.0/23")},
		"172.27.1.0/24": {prefix("10.0.0.0/8")},
	} {
		if got, _ := freeSubnet(taken); got != prefix(want) {
			t.Errorf("beside %v: got %s, want %s", taken, got, want)
		}
	}
	if got, ok := freeSubnet([]netip.Prefix{prefix("10.0.0.0/8"), prefix("172.16.0.0/12"), prefix("192.168.0.0/16")}); ok {
		t.Errorf("found %s with every private range taken", got)
	}
}

func TestAddressesFillTheSubnet(t *testing.T) {
	subnet, taken := prefix("10.77.4.0/23"), map[netip.Addr]bool{}
	for a, ok := freeAddress(subnet, taken); ok; a, ok = freeAddress(subnet, taken) {
		taken[a] = true
	}
	if len(taken) != capacity(23) {
		t.Errorf("got %d addresses, want %d", len(taken), capacity(23))
	}
	for _, reserved := range []string{"10.77.4.0", "10.77.4.1", "10.77.4.2", "10.77.5.255"} {
		if taken[netip.MustParseAddr(reserved)] {
			t.Errorf("a machine got %s", reserved)
		}
	}
}

func TestNamesStayInTheirFolder(t *testing.T) {
	for _, name := range []string{"", ".", "..", "../x", "a/b", "/"} {
		if checkName(name) == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}
