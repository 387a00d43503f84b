package plan

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"skein/internal/cluster"
	"skein/internal/manifest"
)

// allocator gives out the lowest addresses and slots that no record holds.
type allocator struct {
	network   manifest.Network
	used      map[netip.Addr]bool
	slots     map[int]bool
	mesh, pod netip.Addr // nothing below these is free
}

func newAllocator(network manifest.Network, machines []cluster.Machine) *allocator {
	a := &allocator{
		network: network, used: make(map[netip.Addr]bool, 2*len(machines)), slots: make(map[int]bool),
		mesh: network.Mesh.Addr().Next(), pod: network.Pods.Addr(),
	}
	for i := range machines {
		m := &machines[i]
		a.used[m.MeshAddress], a.used[m.PodRange.Addr()], a.slots[m.Slot] = true, true, true
	}
	return a
}

func (a *allocator) assign(m *cluster.Machine) error {
	for a.used[a.mesh] {
		a.mesh = a.mesh.Next()
	}
	for a.used[a.pod] {
		a.pod = advance(a.pod, 1<<(32-manifest.PodRangeBits))
	}
	if !a.network.Mesh.Contains(a.mesh.Next()) { // the last address is for broadcasts
		return exhausted("mesh", a.network.Mesh)
	}
	if !a.network.Pods.Contains(a.pod) {
		return exhausted("pods", a.network.Pods)
	}
	if m.IsControl() {
		for m.Slot = 1; a.slots[m.Slot]; m.Slot++ {
		}
		if m.Slot > cluster.ProxySlots {
			return cluster.NeedsUser(fmt.Errorf("a cluster holds at most %d control machines at a time", cluster.ProxySlots), "lower the count")
		}
		a.slots[m.Slot] = true
	}
	m.MeshAddress, m.PodRange = a.mesh, netip.PrefixFrom(a.pod, manifest.PodRangeBits)
	a.used[a.mesh], a.used[a.pod] = true, true
	return nil
}

func exhausted(field string, prefix netip.Prefix) error {
	return cluster.NeedsUser(fmt.Errorf("network.%s (%s) has no room for another machine", field, prefix), "lower a pool's count first")
}

func advance(addr netip.Addr, by uint32) netip.Addr {
	bytes := addr.As4()
	binary.BigEndian.PutUint32(bytes[:], binary.BigEndian.Uint32(bytes[:])+by)
	return netip.AddrFrom4(bytes)
}

// readdress takes up ranges that changed before any machine entered the mesh, and
// reports whether every machine's addresses lie in the manifest's ranges.
func (r *round) readdress() bool {
	network := r.spec.Network
	outside := r.first(func(m *cluster.Machine) bool {
		return m.Revocable() && (!network.Mesh.Contains(m.MeshAddress) || !network.Pods.Contains(m.PodRange.Addr()))
	})
	if outside == nil {
		return true
	}
	if r.networked() {
		r.stuck("", "network", "the addresses of %s lie outside the manifest's ranges; put `network` back as it was", outside.Name)
		return false
	}
	addresses := newAllocator(network, nil)
	for m := range r.machines() {
		if err := addresses.assign(m); err != nil {
			r.stuck("", "network", "%v", err)
			return false
		}
	}
	return true
}

// networked reports whether the cluster's ranges have been put to use.
func (r *round) networked() bool {
	return r.first(func(m *cluster.Machine) bool { return m.Listed > 0 }) != nil
}
