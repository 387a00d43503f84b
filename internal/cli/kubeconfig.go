package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"skein/internal/cluster"
	"skein/internal/service"
)

func (a *app) kubeconfigCommand() *cobra.Command {
	var (
		output     format
		merge, use bool
		path       string
	)
	cmd := &cobra.Command{
		Use:   "kubeconfig CLUSTER",
		Short: "Print an administrator's kubeconfig, or merge it into yours",
		Long: `Print an administrator's kubeconfig that points at a healthy control node.

With --merge, add it to your own as the context skein-CLUSTER instead. Your other
entries stay, and so does your current context unless you add --use.`,
		Example: `  skein kubeconfig shop > shop.kubeconfig
  skein kubeconfig shop --merge --use`,
		Args: takes("CLUSTER"),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if !merge && (use || path != "") {
				return usageError(cmd, "--use and --kubeconfig go with --merge")
			}
			if merge && output.json {
				return usageError(cmd, "--merge prints no kubeconfig, so it goes without -o json")
			}
			return nil
		},
	}
	output.addFlag(cmd)
	cmd.Flags().BoolVar(&merge, "merge", false, "add the cluster to your kubeconfig")
	cmd.Flags().BoolVar(&use, "use", false, "with --merge, make it the current context")
	cmd.Flags().StringVar(&path, "kubeconfig", "", "with --merge, the `FILE` to change (default: $KUBECONFIG or ~/.kube/config)")
	return a.onCluster(cmd, func(ctx context.Context, api service.API, key cluster.Key, _ []string) error {
		kubeconfig, err := api.Kubeconfig(ctx, key)
		if err != nil {
			return err
		}
		if merge {
			return a.mergeKubeconfig(ctx, path, "skein-"+key.String(), kubeconfig, use)
		}
		if output.json {
			if kubeconfig, err = yaml.YAMLToJSON(kubeconfig); err != nil {
				return fmt.Errorf("convert the kubeconfig: %w", err)
			}
			kubeconfig = append(kubeconfig, '\n')
		}
		_, err = a.stdout.Write(kubeconfig)
		return err
	})
}
