package sim

import (
	"context"
	"slices"
	"testing"
	"time"

	"skein/internal/cluster"
	"skein/internal/plan"
	"skein/internal/provider"
)

// after returns the real planner with a change to its decisions.
func after(change func(plan.Input, *plan.Output)) func(plan.Input) plan.Output {
	return func(in plan.Input) plan.Output {
		out := plan.Next(in)
		change(in, &out)
		return out
	}
}

// instead replaces a decision's steps with one on the first idle machine that matches.
func instead(in plan.Input, out *plan.Output, kind cluster.StepKind, match func(cluster.Machine) bool) {
	for _, m := range out.State.Machines {
		if _, busy := in.Activity.Running[m.Name]; !busy && match(m) {
			out.Steps = []cluster.Step{{Kind: kind, Machine: m.Name}}
			return
		}
	}
}

// hidesTwins lists only the newest resource of each name.
type hidesTwins struct{ provider.Provider }

func (p hidesTwins) List(ctx context.Context) ([]cluster.Resource, error) {
	all, err := p.Provider.List(ctx)
	var newest []cluster.Resource
	for _, r := range slices.Backward(all) {
		if r.Kind == cluster.SharedResource || !slices.ContainsFunc(newest, func(n cluster.Resource) bool { return n.Name == r.Name }) {
			newest = append(newest, r)
		}
	}
	return newest, err
}

func TestPlantedBugsAreCaught(t *testing.T) {
	for name, bug := range map[string]struct {
		Options
		breaks Promise
	}{
		"a provider hides twins": {
			Options{Provider: func(p provider.Provider) provider.Provider { return hidesTwins{p} }}, NoLeak,
		},
		"destroy forgets a provider once its machines are gone": {
			Options{Plan: after(func(in plan.Input, out *plan.Output) {
				if in.Request.Destroy && len(out.State.Machines) == 0 {
					out.State.Providers, out.Steps = nil, nil
				}
			})}, NoLeak,
		},
		"a worker is deleted when its listing fails": {
			Options{Plan: after(func(in plan.Input, out *plan.Output) {
				instead(in, out, cluster.DeleteMachine, func(m cluster.Machine) bool {
					return !m.IsControl() && !m.Offering.Host && m.Resource.ID != "" && in.Inventory.Listings[m.Provider].Err != nil
				})
			})}, NoHarm,
		},
		"a control machine is rebooted when it misses a reading": {
			Options{Plan: after(func(in plan.Input, out *plan.Output) {
				for _, m := range out.State.Machines {
					if in.Inventory.Hosts[m.Name].Err != nil {
						instead(in, out, cluster.StartMachine, func(m cluster.Machine) bool { return m.IsControl() && m.Phase == cluster.Ready })
					}
				}
			})}, Quorum,
		},
		"listings are trusted at once": {
			Options{Plan: after(func(_ plan.Input, out *plan.Output) {
				for i := range out.State.Providers {
					out.State.Providers[i].ListingLag = 0
				}
			})}, Explains,
		},
		"listings are trusted right after a crash": {
			Options{Plan: func(in plan.Input) plan.Output {
				in.Activity.Unsure = time.Time{}
				return plan.Next(in)
			}}, NoHarm,
		},
		"the founders change after one has started": {
			Options{Plan: after(func(in plan.Input, out *plan.Output) {
				if f := in.State.Founders; len(f) == 3 && slices.ContainsFunc(out.State.Machines, func(m cluster.Machine) bool { return m.Started }) {
					out.State.Founders = f[1:]
				}
			})}, OneEtcd,
		},
		"waits go unreported": {
			Options{Plan: after(func(_ plan.Input, out *plan.Output) { out.State.Report.Waits = nil })}, Explains,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for bug.Seed = 1; bug.Seed <= 500; bug.Seed++ {
				if v := run(t, bug.Options).Violation; v != nil && v.Promise == bug.breaks {
					t.Logf("seed %d %v", bug.Seed, v)
					return
				}
			}
			t.Errorf("no seed broke %q", bug.breaks)
		})
	}
}
