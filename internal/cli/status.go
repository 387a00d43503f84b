package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"skein/internal/cluster"
	"skein/internal/service"
)

func (a *app) statusCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "status CLUSTER",
		Short: "Show a cluster's machines, and what it is waiting for",
		Args:  takes("CLUSTER"),
	}
	output.addFlag(cmd)
	return a.onCluster(cmd, func(ctx context.Context, api service.API, key cluster.Key, _ []string) error {
		status, err := api.Status(ctx, key)
		if err != nil {
			return err
		}
		if output.json {
			status.Machines = orEmpty(status.Machines)
			return a.stdout.json(status)
		}
		printStatus(a.stdout, status, time.Now())
		return nil
	})
}

// nextMove says who is working on a cluster, or else what the user should run.
func nextMove(status service.Status) string {
	switch {
	case status.Holder != "":
		return "Being worked on by " + status.Holder + "."
	case status.Destroying:
		return `Its destruction is unfinished. To resume, run "skein destroy ` + status.String() + `".`
	case status.Outcome == cluster.Blocked:
		return `It needs your help. Mend what is stuck, then run "skein apply".`
	case status.Outcome != cluster.Settled:
		return `Nothing is working on it. To resume, run "skein apply".`
	case status.Ready < status.Total:
		return `Some machines have become unwell since the last run. "skein apply" mends them or says what to do.`
	}
	return ""
}

func printStatus(s *stream, status service.Status, now time.Time) {
	styles := map[cluster.Outcome]style{cluster.Settled: green, cluster.Working: yellow, cluster.Blocked: red}
	if status.Ready < status.Total {
		styles[cluster.Settled] = yellow
	}
	s.printf("%s %s, Kubernetes %s, %d of %s ready\n", s.paint(bold, "Cluster "+clean(status.String())+":"),
		s.paint(styles[status.Outcome], clean(string(status.Outcome))), clean(status.Version), status.Ready, count(status.Total, "machine"))
	if next := nextMove(status); next != "" {
		s.printf("%s\n", clean(next))
	}

	if len(status.Machines) > 0 {
		var rows [][]string
		for _, m := range status.Machines {
			provider := m.Provider
			if m.Zone != "" {
				provider += "/" + m.Zone
			}
			member := m.Member
			if m.MemberDown {
				member += " (down)"
			}
			rows = append(rows, []string{m.Name, m.Pool, string(m.Role), provider, string(m.Phase), m.Health, member, m.Address, m.MeshAddress})
		}
		s.printf("\n")
		s.table([]string{"MACHINE", "POOL", "ROLE", "PROVIDER", "PHASE", "HEALTH", "ETCD", "ADDRESS", "MESH"}, rows)
	}

	if len(status.KeptOut) > 0 {
		s.printf("\nKept out until \"skein node allow\": %s\n", clean(strings.Join(status.KeptOut, ", ")))
	}

	section := ""
	for _, act := range activities(status) {
		title, st := "Waiting:", normal
		if act.stuck {
			title, st = "Stuck:", red
		} else if act.running {
			title = "Running:"
		}
		if title != section {
			section = title
			s.printf("\n%s\n", s.paint(st, title))
		}
		s.printf("  %s\n", cleanLines(lasting(act.String(), act.since, now), "    "))
	}
}
