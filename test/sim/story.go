package sim

import (
	"time"

	"skein/internal/cluster"
)

// convergeLimit bounds a run of skein once the faults have ended.
const convergeLimit = 10 * time.Minute

// story is the life of a cluster: built and edited under faults, left to
// converge, destroyed under faults, and left to converge again.
func (s *sim) story() {
	s.put(s.firstRequest(), "applies a manifest")
	if !s.Clean {
		s.storm(3+s.rand.IntN(9), true)
	}
	// A quarter of the clusters are destroyed as the storm left them.
	if s.Clean || s.chance(0.75) {
		s.converge(cluster.Settled)
		s.checkBuilt()
		s.checkHealthy()
		s.checkNothingToDo()
	}
	s.destroy()
	if !s.Clean {
		s.storm(s.rand.IntN(3), false)
	}
	s.converge(cluster.Destroyed)
	s.checkDestroyed()
}

// storm injects faults into calls, while some mishaps and edits come at random times.
func (s *sim) storm(events int, editing bool) {
	s.faults = s.drawFaults()
	for range events {
		s.sleep(s.upTo(pick(s, 2*time.Second, 10*time.Second, 30*time.Second)))
		if editing && s.chance(0.5) {
			s.edit()
		} else {
			pick(s, mishaps...)(s)
		}
		s.keepRunning()
	}
	s.sleep(s.upTo(10 * time.Second))
}

// converge ends the faults and lets every process finish. Those may have given
// up, or missed the last fault, so one more apply has to reach the outcome.
func (s *sim) converge(want cluster.Outcome) {
	s.calm()
	s.awaitIdle()
	if s.checker.state.Report.Outcome == cluster.Destroyed && !s.stored() {
		return
	}
	s.sleep(s.cloud.lag + cloudFlight + bootTime + kubeletStart)
	if p := s.applyOnce(); p.report.Outcome != want && (want != cluster.Destroyed || s.stored()) {
		s.violate(Converges, "without faults, skein ended as %s", summary(p.report))
	}
}

// applyOnce runs skein, again if it crashes, and returns the process that ended it.
func (s *sim) applyOnce() *process {
	s.start()
	s.awaitIdle()
	return s.processes[len(s.processes)-1]
}

func (s *sim) awaitIdle() {
	if !s.await(convergeLimit, s.idle) {
		s.violate(Converges, "%s after the last fault, skein is still %s", convergeLimit, summary(s.checker.state.Report))
	}
}
