package mesh

import (
	"fmt"
	"slices"
	"strings"

	"skein/internal/cluster"
	"skein/internal/host"
)

// icmpOverhead is the IPv4 and ICMP headers of a ping.
const icmpOverhead = 28

// CheckScript pings peers with packets as large as the mesh carries, which may
// not be fragmented, and tries TCP. LinkError reads its output.
func CheckScript(self cluster.Peer, mtu int, peers []cluster.Peer) host.Script {
	return host.Script{Name: "check the links", Text: render("check.sh", struct {
		Size  int
		Links []link
	}{mtu - icmpOverhead, links(self, peers)})}
}

// LinkError names the pairs that CheckScript found broken, or returns nil.
func LinkError(self cluster.Peer, mtu int, peers []cluster.Peer, output []byte) error {
	lines := strings.Split(string(output), "\n")
	var silent, narrow, filtered []string
	for _, p := range peers {
		pair := fmt.Sprintf("%s (%s) and %s (%s)", self.Name, self.Address, p.Name, p.Address)
		switch {
		case slices.Contains(lines, p.MeshAddress.String()+" ok"):
		case slices.Contains(lines, p.MeshAddress.String()+" narrow"):
			narrow = append(narrow, pair)
		case slices.Contains(lines, p.MeshAddress.String()+" filtered"):
			filtered = append(filtered, pair)
		default:
			silent = append(silent, pair)
		}
	}
	switch {
	case len(silent) > 0:
		return cluster.NeedsUser(fmt.Errorf("no packet passes between %s", strings.Join(silent, ", nor between ")),
			"allow UDP port %d both ways; of two machines, at most one can be behind NAT", cluster.MeshPort)
	case len(narrow) > 0:
		return cluster.NeedsUser(fmt.Errorf("small packets pass, but not those of %d bytes, between %s", mtu, strings.Join(narrow, ", and between ")),
			"set a lower network.mtu in the manifest")
	case len(filtered) > 0:
		return cluster.NeedsUser(fmt.Errorf("pings pass, but not TCP, between %s", strings.Join(filtered, ", and between ")),
			"allow everything on the link skein0 in the hosts' firewalls, and forwarding to and from it")
	}
	return nil
}
