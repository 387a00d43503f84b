package local

import (
	"net"
	"net/netip"
)

// A subnet's first address is the router's, its second this computer's, and the
// rest but the last are for machines.
func routerAddress(subnet netip.Prefix) netip.Addr { return subnet.Addr().Next() }
func hostAddress(subnet netip.Prefix) netip.Addr   { return routerAddress(subnet).Next() }
func capacity(bits int) int                        { return 1<<(32-bits) - 4 }

// freeAddress returns the lowest machine address that is not taken.
func freeAddress(subnet netip.Prefix, taken map[netip.Addr]bool) (netip.Addr, bool) {
	for a := hostAddress(subnet).Next(); subnet.Contains(a.Next()); a = a.Next() {
		if !taken[a] {
			return a, true
		}
	}
	return netip.Addr{}, false
}

// freeSubnet returns the first /24 that overlaps nothing taken. The later blocks
// serve computers whose VPN claims all of 10.0.0.0/8.
func freeSubnet(taken []netip.Prefix) (netip.Prefix, bool) {
	for _, first := range [][4]byte{{10, 77, 1}, {172, 27, 1}, {192, 168, 177}} {
		for a := first; a[2] != 0; a[2]++ {
			subnet := netip.PrefixFrom(netip.AddrFrom4(a), defaultSubnet)
			if _, overlaps := overlap(subnet, taken); !overlaps {
				return subnet, true
			}
		}
	}
	return netip.Prefix{}, false
}

func overlap(subnet netip.Prefix, others []netip.Prefix) (netip.Prefix, bool) {
	for _, other := range others {
		if subnet.Overlaps(other) {
			return other, true
		}
	}
	return netip.Prefix{}, false
}

// macOf ties an address to one MAC, so that no neighbour's ARP cache goes stale
// when a machine restarts or is replaced.
func macOf(a netip.Addr) net.HardwareAddr {
	return append(net.HardwareAddr{0x02, 0x5c}, a.AsSlice()...)
}
