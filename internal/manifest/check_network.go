package manifest

import (
	"fmt"
	"math/bits"
	"net/netip"
)

const (
	minMTU = 576
	maxMTU = 9000
	// kube-controller-manager cuts a range into at most 2^16 pieces.
	widestPods = PodRangeBits - 16
	// kube-apiserver takes at most 2^20 addresses, and the cluster's DNS needs
	// the tenth.
	widestServices    = 12
	narrowestServices = 28
)

var unusableRanges = []struct {
	name string
	netip.Prefix
}{
	{"loopback", netip.MustParsePrefix("127.0.0.0/8")},
	{"link-local", netip.MustParsePrefix("169.254.0.0/16")},
	{"multicast", netip.MustParsePrefix("224.0.0.0/4")},
	{`"this network"`, netip.MustParsePrefix("0.0.0.0/8")},
	{"broadcast", netip.MustParsePrefix("255.255.255.255/32")},
}

type addressRange struct {
	name string
	netip.Prefix
	// widest and narrowest bound the prefix length. need explains narrowest.
	widest, narrowest int
	need              string
}

func (r addressRange) path() string { return "spec.network." + r.name }

func (c checker) network(machines int) {
	n := c.Spec.Network
	if n.MTU != 0 && (n.MTU < minMTU || n.MTU > maxMTU) {
		c.fail("spec.network.mtu", fmt.Sprintf("an MTU of %d is out of range", n.MTU),
			fmt.Sprintf("give one from %d to %d, or leave it out to have it derived", minMTU, maxMTU))
	}
	machines = max(machines, 1)
	each := fmt.Sprintf("the pools can reach %d machines, and each needs ", machines)
	var sound []addressRange
	for _, r := range []addressRange{
		// The mesh's first and last addresses go to no machine.
		{"mesh", n.Mesh, 0, 32 - bitsFor(machines+2), each + "an address"},
		{"pods", n.Pods, widestPods, PodRangeBits - bitsFor(machines), each + fmt.Sprintf("a /%d", PodRangeBits)},
		{"services", n.Services, widestServices, narrowestServices, "the cluster's DNS takes the tenth address"},
	} {
		if !c.known(r.path()) || !c.addressRange(r) {
			continue
		}
		for _, other := range sound {
			if !r.Overlaps(other.Prefix) {
				continue
			}
			blamed := r
			if !c.given(r.path()) {
				blamed, other = other, r
			}
			c.fail(blamed.path(), fmt.Sprintf("%s overlaps the %s", blamed.Prefix, c.describe(other)), "choose ranges that are apart")
		}
		sound = append(sound, r)
	}
}

// bitsFor gives the bits that it takes to number n things.
func bitsFor(n int) int { return bits.Len(uint(n - 1)) } //nolint:gosec // n is positive.

func (c checker) describe(r addressRange) string {
	if c.given(r.path()) {
		return fmt.Sprintf("%s range %s", r.name, r.Prefix)
	}
	return fmt.Sprintf("default %s range %s", r.name, r.Prefix)
}

// addressRange reports whether r is fit to be compared with the others.
func (c checker) addressRange(r addressRange) bool {
	if !r.Addr().Is4() {
		c.fail(r.path(), r.String()+" is not an IPv4 range", "use one such as 10.78.0.0/16")
		return false
	}
	for _, u := range unusableRanges {
		if r.Overlaps(u.Prefix) {
			c.fail(r.path(), fmt.Sprintf("%s overlaps the %s range %s", r.Prefix, u.name, u.Prefix), "use a private range, such as a part of 10.0.0.0/8")
			return false
		}
	}
	if r.Masked() != r.Prefix {
		c.fail(r.path(), r.String()+" does not start at the first address of its range", "did you mean "+r.Masked().String()+"?")
	}
	switch {
	case r.Bits() < r.widest:
		c.fail(r.path(), r.String()+" is too large for Kubernetes", fmt.Sprintf("use a /%d or a smaller range", r.widest))
	case r.Bits() > r.narrowest:
		c.fail(r.path(), fmt.Sprintf("the %s is too small: %s", c.describe(r), r.need), fmt.Sprintf("use a /%d or a larger range", r.narrowest))
	}
	return true
}
