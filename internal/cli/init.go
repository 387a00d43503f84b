package cli

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"skein/internal/manifest"
)

func (a *app) initCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "init [NAME]",
		Short: "Write a commented manifest to start from",
		Long: `Write a commented manifest for a first cluster, named "dev" unless you name it.
No file is ever overwritten.`,
		Example: `  skein init shop
  skein init shop -f - | less`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return usageError(cmd, "unexpected argument %q", args[1])
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(_ *cobra.Command, args []string) error {
			name := "dev"
			if len(args) == 1 {
				name = args[0]
			}
			if err := manifest.CheckName(name); err != nil {
				return fmt.Errorf("name the cluster: %w", err)
			}
			if path == "-" {
				_, err := a.stdout.Write(manifest.Starter(name))
				return err
			}
			err := createFile(path, manifest.Starter(name))
			if errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%s already exists; name another file with -f, or print the manifest with -f -", path)
			}
			if err != nil {
				return fmt.Errorf("write the manifest: %w", err)
			}
			flag := ""
			if path != defaultManifest {
				flag = " -f " + clean(shellWord(path))
			}
			a.stderr.printf("Wrote %s. Read it, then:\n  skein plan%s\n  skein apply%[2]s\n", clean(path), flag)
			return nil
		},
	}
	cmd.Flags().StringVarP(&path, "file", "f", defaultManifest, "the `FILE` to write, or - for standard output")
	return cmd
}
