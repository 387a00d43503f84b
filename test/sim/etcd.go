package sim

import (
	"net/netip"
	"slices"

	"skein/internal/cluster"
)

// etcd is the cluster's one datastore.
type etcd struct {
	// founders are the members that it began with.
	founders []cluster.Founder
	members  []*member
	// leader is nil while there is no quorum.
	leader *member
}

// member is an entry in etcd's member list.
type member struct {
	name    string
	address netip.Addr
	// A learner has no vote.
	learner bool
	// host is where it was started, or nil if it never was.
	host *host
}

// running reports whether the member's host is up and still has its data.
func (s *sim) running(m *member) bool { return s.up(m.host) && m.host.member == m }

// canLead reports whether a voter hears from most voters, itself included.
func (s *sim) canLead(m *member) bool {
	if m == nil || m.learner || !s.running(m) || !slices.Contains(s.etcd.members, m) {
		return false
	}
	voters, votes := 0, 0
	for _, other := range s.etcd.members {
		if other.learner {
			continue
		}
		if voters++; s.running(other) && s.linked(m.host, other.host) {
			votes++
		}
	}
	return votes > voters/2
}

// elect keeps the leader for as long as it can lead.
func (s *sim) elect() {
	if !s.canLead(s.etcd.leader) {
		s.etcd.leader = find(s.etcd.members, s.canLead)
	}
}

// healthy reports whether a member can answer: it is listed and follows a leader.
func (s *sim) healthy(m *member) bool {
	leader := s.etcd.leader
	return leader != nil && slices.Contains(s.etcd.members, m) && s.running(m) && s.linked(m.host, leader.host)
}

// foundEtcd starts etcd on a host with a list of first members. As in etcd
// itself, the list means nothing to a host that has data.
func (s *sim) foundEtcd(h *host, founders []cluster.Founder) {
	e := &s.etcd
	if h.member != nil {
		return
	}
	if !slices.Equal(founders, s.checker.state.Founders) {
		s.violate(SavedFirst, "%s founded etcd with %v, but the store has %v", h.id, founders, s.checker.state.Founders)
	}
	if e.founders == nil {
		e.founders = founders
		for _, f := range founders {
			e.members = append(e.members, &member{name: f.Name, address: f.MeshAddress})
		}
	}
	m := find(e.members, func(m *member) bool { return m.address == h.address && m.name == h.owner.machine })
	if m == nil || m.host != nil || s.kubernetes.bootstrapped || !slices.Equal(founders, e.founders) {
		s.violate(OneEtcd, "%s founded a second etcd with %v", h.id, founders)
		return
	}
	m.host, h.member = h, m
}
