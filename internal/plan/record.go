package plan

import (
	"slices"
	"time"

	"skein/internal/cluster"
)

// record folds a step's result into the state.
func (r *round) record(res cluster.Result) {
	step, took := res.Step, res.Ended.Sub(res.Began).Round(100*time.Millisecond)
	switch {
	case res.Err != nil:
		if r.Activity.Setbacks[step.ID()].Count == 1 { // later failures show in the report
			r.event(cluster.Warning, step.Machine, "could not %s: %v", step, res.Err)
		}
		return
	case !res.Pending && took == 0:
		r.event(cluster.Info, step.Machine, "%s: done", step)
	case !res.Pending:
		r.event(cluster.Info, step.Machine, "%s: done in %s", step, took)
	}
	if d := r.removal(step.Machine); d != nil && !res.Pending && !r.Request.Destroy {
		r.recordStage(d, res)
	}
	if m := r.machine(step.Machine); m != nil {
		r.recordMachine(m, res)
	} else if step.Kind == cluster.CreateShared {
		if shared := r.shared(step.Provider, step.Resource.Name); shared != nil {
			shared.ID, shared.Checkpoint = res.Resource.ID, res.Checkpoint
		}
	}
}

func (r *round) recordMachine(m *cluster.Machine, res cluster.Result) {
	if res.Pending {
		if res.Step.Kind == cluster.CreateMachine {
			m.Checkpoint = res.Checkpoint
		}
		return
	}
	switch res.Step.Kind {
	case cluster.CreateMachine:
		m.Resource, m.Checkpoint = res.Resource, ""
	case cluster.StartMachine:
		m.Resource.Power = cluster.Running
	case cluster.CheckHost:
		m.Pins, m.Facts = res.Pins, res.Facts
	case cluster.Install:
		m.Installed, m.PublicKey = res.Step.Checksum, res.PublicKey
	case cluster.Connect:
		m.Connected = res.Step.Mesh.Generation
	case cluster.CheckLinks:
		m.Linked = true
	case cluster.LoadImage:
		m.Images = append(slices.Clip(m.Images), res.Step.Image.Digest)
	case cluster.Found, cluster.Join, cluster.JoinControl:
		m.Started, m.Introduced = true, res.Step.Checksum
	case cluster.StartAPI:
		m.Serving = true
	case cluster.Bootstrap:
		r.State.Bootstrapped = true
	case cluster.DeleteMachine, cluster.ResetHost:
		if m.Phase != cluster.Deleting {
			m.Facts = nil // a used host was cleared, and is checked again
		} else if r.Request.Destroy {
			r.drop(map[string]bool{m.Name: true})
		}
	}
}
