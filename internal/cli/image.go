package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"skein/internal/cluster"
	"skein/internal/service"
)

func (a *app) imageCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "image", Short: "Put container images on a cluster's nodes"}
	cmd.AddCommand(a.imageLoadCommand())
	return cmd
}

func (a *app) imageLoadCommand() *cobra.Command {
	var limit timeout
	cmd := &cobra.Command{
		Use:   "load CLUSTER FILE",
		Short: "Put a Docker or OCI archive on every node, later ones too",
		Example: `  skein image load shop app.tar
  docker save app:dev | skein image load shop -`,
		Args:              takes("CLUSTER", "FILE"),
		ValidArgsFunction: byPosition(a.completeClusters, completeFiles),
	}
	limit.addFlag(cmd)
	return a.onCluster(cmd, func(ctx context.Context, api service.API, key cluster.Key, args []string) error {
		archive, name := a.stdin, "standard input"
		if path := args[0]; path != "-" {
			f, err := os.Open(path)
			if err != nil {
				return fmt.Errorf("read the archive: %w", err)
			}
			defer func() { _ = f.Close() }()
			archive, name = f, filepath.Base(path)
		}
		if info, err := archive.Stat(); err == nil && info.IsDir() || isTerminal(archive) {
			return fmt.Errorf(`%s is not an archive; make one with "docker save"`, name)
		}
		ctx, cancel := limit.limit(ctx)
		defer cancel()
		err := a.showProgress(ctx, key, always(runAgain), func(watch func(service.Progress)) error {
			return api.LoadImage(ctx, key, name, archive, watch)
		})
		if err == nil {
			a.stdout.printf("Loaded %s on every node of %s.\n", clean(name), clean(key.String()))
		}
		return err
	})
}
