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

func printStatus(s *stream, status service.Status, now time.Time) {
	styles := map[cluster.Outcome]style{cluster.Settled: green, cluster.Working: yellow, cluster.Blocked: red}
	s.printf("%s %s, Kubernetes %s, %d of %s ready\n", s.paint(bold, "Cluster "+clean(status.String())+":"),
		s.paint(styles[status.Outcome], clean(string(status.Outcome))), clean(status.Version), status.Ready, count(status.Total, "machine"))
	if status.Holder != "" {
		s.printf("Being worked on by %s.\n", clean(status.Holder))
	} else if status.Outcome != cluster.Settled {
		s.printf("Nothing is working on it. To resume, run \"skein apply\" or \"skein destroy\" again.\n")
	}

	if len(status.Machines) > 0 {
		var rows [][]string
		for _, m := range status.Machines {
			provider := m.Provider
			if m.Zone != "" {
				provider += "/" + m.Zone
			}
			rows = append(rows, []string{m.Name, m.Pool, string(m.Role), provider, string(m.Phase), m.Health, m.Address, m.MeshAddress})
		}
		s.printf("\n")
		s.table([]string{"MACHINE", "POOL", "ROLE", "PROVIDER", "PHASE", "HEALTH", "ADDRESS", "MESH"}, rows)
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
