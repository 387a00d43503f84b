package cli

import (
	"github.com/spf13/cobra"

	"skein/internal/manifest"
)

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "schema",
		Short:             "Print the manifest's JSON Schema, for editors",
		Example:           "  skein schema > skein.schema.json",
		Args:              takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			schema, err := manifest.Schema(a.Types)
			if err == nil {
				_, err = a.stdout.Write(schema)
			}
			return err
		},
	}
}
