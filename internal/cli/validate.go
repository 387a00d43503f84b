package cli

import (
	"github.com/spf13/cobra"

	"skein/internal/cluster"
)

func (a *app) validateCommand() *cobra.Command {
	var paths []string
	var output format
	cmd := &cobra.Command{
		Use:   "validate",
		Short: "Check manifests offline",
		Long: `Check manifests without credentials, state or network, and report every problem.

With -o json, print each cluster as one object, with its defaults filled in.`,
		Example: "  skein validate -f clusters/",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			desired, err := a.loadManifests(cmd.Context(), paths)
			if err != nil {
				return err
			}
			for _, d := range desired {
				if !output.json {
					a.stdout.printf("Cluster %s is valid.\n", clean(cluster.KeyOf(d.Manifest).String()))
				} else if err := a.stdout.json(d.Manifest); err != nil {
					return err
				}
			}
			return nil
		},
	}
	a.addManifestFlags(cmd, &paths)
	output.addFlag(cmd)
	return cmd
}
