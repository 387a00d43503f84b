package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"skein/internal/cluster"
	"skein/internal/service"
)

const followInterval = 250 * time.Millisecond

func (a *app) eventsCommand() *cobra.Command {
	var (
		output format
		follow bool
		limit  int
	)
	cmd := &cobra.Command{
		Use:   "events CLUSTER",
		Short: "Show a cluster's history",
		Args:  takes("CLUSTER"),
	}
	output.addFlag(cmd)
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing events, until Ctrl-C or the cluster's end")
	cmd.Flags().IntVarP(&limit, "limit", "n", 0, "start with only the last `N` events (default: all)")
	return a.onCluster(cmd, func(ctx context.Context, api service.API, key cluster.Key, _ []string) error {
		if limit < 0 {
			return usageError(cmd, "--limit can't be negative")
		}
		events, err := api.Events(ctx, key, 0, limit)
		switch {
		case err != nil:
			return err
		case follow:
			return a.followEvents(ctx, api, key, events, output)
		case output.json:
			return a.stdout.json(orEmpty(events))
		default:
			return a.printEvents(events, output)
		}
	})
}

// followEvents prints events, then all that come after them.
func (a *app) followEvents(ctx context.Context, api service.API, key cluster.Key, events []cluster.Event, output format) error {
	for after := int64(0); ; {
		err := a.printEvents(events, output)
		if err != nil {
			return err
		}
		if len(events) > 0 {
			after = events[len(events)-1].Seq
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(followInterval):
		}
		events, err = api.Events(ctx, key, after, 0)
		if errors.Is(err, cluster.ErrNotFound) {
			a.stderr.printf("Cluster %s is gone.\n", clean(key.String()))
			return nil
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
}

// printEvents writes a line for each event.
func (a *app) printEvents(events []cluster.Event, output format) error {
	for _, e := range events {
		if !output.json {
			a.stdout.printf("%s %s\n", a.stdout.paint(faint, e.Time.Local().Format(time.DateTime)), eventText(a.stdout, e))
		} else if err := a.stdout.encode(e, ""); err != nil {
			return err
		}
	}
	return a.stdout.err
}
