package sim

import (
	"slices"
	"time"

	"skein/internal/cluster"
)

const (
	// longestMishap is longer than skein's patience with hosts and providers.
	longestMishap = 60 * time.Second
	// longestDelay lets many steps end before a reply that was read earlier arrives.
	longestDelay = 20 * time.Second
)

// faults are the chances that a call meets each fault. The zero value is calm.
type faults struct {
	crash, suspend, fail, loseReply, delayReply float64
	// novelty multiplies the chances of a crash and a freeze the first time that
	// a run comes to a side of a kind of step, so that rare kinds get their share.
	novelty float64
}

// drawFaults leaves some kinds out, since a run with all of them seldom gets far.
func (s *sim) drawFaults() faults {
	return faults{
		crash:      pick(s, 0, 0.01, 0.04),
		suspend:    pick(s, 0, 0.005, 0.02),
		delayReply: pick(s, 0, 0.02, 0.1),
		novelty:    pick(s, 1.0, 8),
		fail:       pick(s, 0, 0.02, 0.1),
		loseReply:  pick(s, 0, 0.02, 0.1),
	}
}

// point is a place beside an effect at which skein may crash or freeze.
func (s *sim) point(p *process, e effect, side Side) {
	st := s.current.step
	if p.ended || p.suspended || st == nil && !e.changes {
		return
	}
	s.result.Points++
	first, weight := st != nil && !s.passed[Crash{st.Kind, side}], 1.0
	if first {
		weight, s.passed[Crash{st.Kind, side}] = s.faults.novelty, true
	}
	switch {
	case s.result.Points == s.CrashAt || first && s.CrashAtFirst || s.chance(weight*s.faults.crash):
		s.tracef("FAULT %s crashes %s: %s", p.name, side, e.what)
		if st != nil {
			s.result.Crashes[Crash{st.Kind, side}] = true
		}
		p.end()
		s.keepRunning()
	case s.holder == p && s.chance(weight*s.faults.suspend):
		s.tracef("FAULT %s freezes %s: %s", p.name, side, e.what)
		s.suspend(p)
	}
}

// suspend freezes a holder until some time after another has taken its lease.
func (s *sim) suspend(p *process) {
	p.suspended, s.checker.outdatedCalls = true, true
	s.keepRunning()
	s.after(0, func() {
		s.await(convergeLimit, func() bool { return s.holder != p })
		s.sleep(s.upTo(15 * time.Second))
		s.tracef("FAULT %s resumes", p.name)
		p.suspended = false
	})
	s.sleep(0)
}

// mishaps are the faults that strike the world rather than a call.
var mishaps = []func(*sim){(*sim).stopMachine, (*sim).stopMachine, (*sim).partition, (*sim).cloudOutage, (*sim).takeHost}

// victim returns a running host of the cluster's, or of the rack.
func (s *sim) victim() *host {
	hosts := slices.DeleteFunc(slices.Clone(s.hosts), func(h *host) bool { return !h.powered || h.static && h.owner.cluster != clusterID })
	return pick(s, append(hosts, pick(s, s.hosts[:rackSize]...))...)
}

// stopMachine stops a host. A static one comes back by itself, and one in the
// cloud sometimes does.
func (s *sim) stopMachine() {
	h := s.victim()
	s.tracef("FAULT %s stops", h.id)
	if h.static {
		h.booted = s.now.Add(s.upTo(longestMishap))
		return
	}
	r := s.cloud.byID(h.id)
	r.set(s.now, cluster.Stopped)
	if s.chance(0.3) {
		s.after(s.upTo(5*time.Second), func() {
			if r.power() == cluster.Stopped {
				s.tracef("FAULT %s starts by itself", h.id)
				r.set(s.now, cluster.Running)
				s.boot(h)
			}
		})
	}
}

func (s *sim) partition() {
	h, until := s.victim(), s.now.Add(s.upTo(longestMishap))
	from := pick(s, "skein", "its peers", "everyone")
	s.tracef("FAULT %s is cut off from %s for %s", h.id, from, until.Sub(s.now))
	if from != "skein" {
		h.isolated = until
	}
	if from != "its peers" {
		h.hidden = until
	}
}

func (s *sim) cloudOutage() {
	s.cloud.outage = s.now.Add(s.upTo(longestMishap))
	s.tracef("FAULT the cloud refuses calls for %s", s.cloud.outage.Sub(s.now))
}

// takeHost has another cluster claim a free host, until the faults end.
func (s *sim) takeHost() {
	if h := pick(s, s.hosts[:rackSize]...); h.owner == (owner{}) {
		s.tracef("FAULT another cluster takes %s", h.id)
		h.owner = owner{cluster: neighbourID}
	}
}

// calm ends every fault, though not what it did.
func (s *sim) calm() {
	s.tracef("the faults end")
	s.faults, s.cloud.outage = faults{}, time.Time{}
	for _, h := range s.hosts {
		h.hidden, h.isolated = time.Time{}, time.Time{}
		if h.static {
			h.booted = time.Time{}
		}
		if h.owner.cluster == neighbourID {
			h.owner = owner{}
		}
	}
}
