package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"skein/internal/service"
)

// changeFlags are those that apply and destroy share.
type changeFlags struct {
	yes, takeOver bool
	timeout       timeout
}

func (f *changeFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "don't ask")
	cmd.Flags().BoolVar(&f.takeOver, "take-over", false, "act on machines even if another copy of the state has changed them since")
	f.timeout.addFlag(cmd)
}

const runAgain = "progress is saved: run the same command again to resume"

func (a *app) applyCommand() *cobra.Command {
	var (
		what  planFlags
		how   changeFlags
		saved string
	)
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Make clusters match their manifests",
		Long: `Show the plan, ask, and work until each cluster matches its manifest.

It is safe to interrupt: the next apply carries on. If another process is already
working on a cluster, apply follows its progress.`,
		Example: `  skein apply -f shop.yaml
  skein apply -f clusters/ --yes --timeout 30m
  skein apply --plan shop.plan`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			if cmd.Flags().Changed("plan") {
				if len(what.paths) > 0 || what.prune {
					return usageError(cmd, "a saved plan is complete, so --plan goes without -f and --prune")
				}
				return a.applySaved(ctx, saved, what.full, how)
			}
			if err := a.canAsk(how.yes); err != nil {
				return err
			}
			plan, err := a.plan(ctx, what, how.timeout)
			if err != nil {
				return err
			}
			if err := a.review(ctx, plan, what.full, how.yes); err != nil {
				return err
			}
			return a.carryOut(ctx, plan, how, false)
		},
	}
	a.addPlanFlags(cmd, &what)
	how.add(cmd)
	cmd.Flags().StringVar(&saved, "plan", "", "carry out the plan that was saved in this `FILE`, without asking")
	return cmd
}

func (a *app) applySaved(ctx context.Context, path string, full bool, how changeFlags) error {
	plan, err := interruptibly(ctx, func() (service.Plan, error) { return loadPlan(path) })
	if err != nil {
		return err
	}
	for _, c := range plan.Clusters {
		if a.project != "" && c.Project != a.project {
			return fmt.Errorf("the plan changes cluster %s in project %q, but --project says %q", c.Name, c.Project, a.project)
		}
	}
	if err := a.review(ctx, plan, full, true); err != nil {
		return err
	}
	return a.carryOut(ctx, plan, how, true)
}

// carryOut applies a plan cluster by cluster, and stops at the first failure.
// Destruction comes last, so that a cluster outlives a successor that fails.
func (a *app) carryOut(ctx context.Context, plan service.Plan, how changeFlags, saved bool) error {
	ctx, cancel := how.timeout.limit(ctx)
	defer cancel()
	api, err := a.api(ctx)
	if err != nil {
		return err
	}
	resume := runAgain
	if saved {
		resume = `progress is saved: to resume, plan again or run "skein apply -f" on the manifest`
	}

	destroys := func(c service.ClusterPlan) bool { return c.Request.Destroy }
	order := slices.DeleteFunc(slices.Clone(plan.Clusters), destroys)
	for _, c := range plan.Clusters {
		if destroys(c) {
			order = append(order, c)
		}
	}
	var created []service.ClusterPlan
	for i, c := range order {
		start := time.Now()
		err := a.showProgress(ctx, c.Key, always(resume), func(watch func(service.Progress)) error {
			return api.Apply(ctx, service.ApplyRequest{Plan: c, Saved: saved, TakeOver: how.takeOver}, watch)
		})
		name := clean(c.String())
		switch {
		case err != nil:
			for _, skipped := range order[i+1:] {
				a.stderr.printf("Cluster %s was not started.\n", clean(skipped.String()))
			}
			return err
		case destroys(c):
			a.stdout.printf("Cluster %s is destroyed (%s).\n", name, brief(time.Since(start)))
		case len(c.Changes) == 0:
			a.stdout.printf("Cluster %s is ready and up to date.\n", name)
		default:
			a.stdout.printf("Cluster %s is ready (%s).\n", name, brief(time.Since(start)))
			if c.Revision == 0 {
				created = append(created, c)
			}
		}
	}
	if len(created) > 0 {
		a.stderr.printf(`
Next:
  skein kubectl %[1]s get nodes
  skein kubeconfig %[1]s --merge
  skein status %[1]s
`, clean(created[0].String()))
	}
	return nil
}
