package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	kubectlcmd "k8s.io/kubectl/pkg/cmd"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
)

// standIn is the token that keeps kubectl from asking for a password. It is
// swapped for the real credentials before any request.
const standIn = "skein"

// kubectl runs kubectl in this process, which it ends on failure. The credentials
// go straight into its client's configuration: never to a file, an argument or the
// environment. Plugins are off, since they would act on the user's own kubeconfig.
func kubectl(kubeconfig []byte, cache string, args []string) error {
	admin, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return fmt.Errorf("read the cluster's kubeconfig: %w", err)
	}
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	flags := genericclioptions.NewConfigFlags(true).WithDiscoveryBurst(300).WithDiscoveryQPS(50).WithWarningPrinter(streams)
	flags.KubeConfig = new(os.DevNull)
	flags.APIServer = new(admin.Host)
	flags.BearerToken = new(standIn)
	flags.CacheDir = new(filepath.Join(cache, "kubectl"))
	flags.WrapConfigFn = func(c *rest.Config) *rest.Config {
		c.Proxy = admin.Proxy
		c.TLSClientConfig = rest.TLSClientConfig{CAData: admin.CAData, ServerName: admin.ServerName}
		if c.BearerToken == standIn { // otherwise the user has given --token
			c.BearerToken, c.CertData, c.KeyData = admin.BearerToken, admin.CertData, admin.KeyData
		}
		return c
	}

	os.Args = append([]string{"kubectl"}, args...) // parts of kubectl read them there
	root := kubectlcmd.NewKubectlCommand(kubectlcmd.KubectlOptions{Arguments: os.Args, ConfigFlags: flags, IOStreams: streams})
	if config, _, err := root.Find([]string{"config"}); err == nil {
		config.PersistentPreRunE = func(*cobra.Command, []string) error {
			return errors.New(`"config" would act on your own kubeconfig; use "skein kubeconfig" instead`)
		}
	}
	var logging flag.FlagSet
	klog.InitFlags(&logging)
	root.PersistentFlags().AddGoFlag(logging.Lookup("v"))
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return cmdutil.UsageErrorf(cmd, "%v", err) })
	cmdutil.CheckErr(root.Execute())
	return nil
}
