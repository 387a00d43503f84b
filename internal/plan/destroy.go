package plan

import "skein/internal/cluster"

// destroy deletes or resets every machine at once, and then what they shared.
func (r *round) destroy() {
	untouched := make(map[string]bool)
	for m := range r.machines() {
		if m.Phase != cluster.Deleting {
			r.move(m, cluster.Deleting)
		}
		r.abortBuilding(m)
		switch {
		case !m.Offering.Host:
			r.try(cluster.Step{Kind: cluster.DeleteMachine, Machine: m.Name})
		case m.Facts == nil && !r.busy(m.Name):
			untouched[m.Name] = true
		default:
			r.try(cluster.Step{Kind: cluster.ResetHost, Machine: m.Name})
		}
	}
	r.drop(untouched)
	r.tendProviders()
}

// abortBuilding cuts short a step that is still setting the machine up. A call
// to a provider is left to end, so that what it made is known.
func (r *round) abortBuilding(m *cluster.Machine) {
	switch r.Activity.Running[m.Name].Step.Kind {
	case cluster.CheckHost, cluster.Install, cluster.CheckLinks, cluster.LoadImage, cluster.Found, cluster.StartAPI, cluster.Bootstrap, cluster.Join:
		r.aborts = append(r.aborts, m.Name)
	}
}
