package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"skein/internal/cluster"
	"skein/internal/purge"
	"skein/internal/service"
)

// purgeFlags are the flags of `node purge`.
type purgeFlags struct {
	purge.Access
	purge.Request
	yes     bool
	timeout timeout
	output  format
}

func (a *app) nodePurgeCommand() *cobra.Command {
	f := purgeFlags{timeout: defaultRemovalTimeout}
	cmd := &cobra.Command{
		Use:   "purge NAME --kubeconfig FILE",
		Short: "Take a node out of a cluster that skein didn't build",
		Long: `Drain a node, remove its etcd or dqlite member, and delete its Node, in a cluster
made by kubeadm, MicroK8s or k8s-snap. A removal that would cost the datastore its
quorum is refused, even with --force.

It needs no skein state and doesn't log in to the machine: stop the kubelet there
yourself, or the Node registers again.`,
		Example: `  skein node purge worker-2 --kubeconfig admin.conf
  skein node purge cp-3 --kubeconfig admin.conf --etcd-endpoints https://10.0.0.1:2379 \
    --etcd-ca ca.crt --etcd-cert client.crt --etcd-key client.key
  skein node purge node-3 --kubeconfig client.config \
    --dqlite-dir /var/snap/microk8s/current/var/kubernetes/backend`,
		Args:              takes("NAME"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			f.Name = args[0]
			if problem := f.problem(); problem != "" {
				return usageError(cmd, "%s", problem)
			}
			return a.purge(cmd.Context(), f)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Kubeconfig, "kubeconfig", "", "the cluster's kubeconfig `FILE` (required)")
	flags.StringVar(&f.Context, "context", "", "the `CONTEXT` in it (default: its current one)")
	flags.StringSliceVar(&f.EtcdEndpoints, "etcd-endpoints", nil, "the client `URLS` of one or more etcd members")
	flags.StringVar(&f.EtcdCA, "etcd-ca", "", "the `FILE` of etcd's certificate authority")
	flags.StringVar(&f.EtcdCert, "etcd-cert", "", "the `FILE` of a client certificate for etcd")
	flags.StringVar(&f.EtcdKey, "etcd-key", "", "the `FILE` of that certificate's key")
	flags.StringVar(&f.DqliteDir, "dqlite-dir", "", "the `DIR` with dqlite's cluster.yaml, cluster.crt and cluster.key")
	flags.StringSliceVar(&f.DqliteAddresses, "dqlite-address", nil, "a dqlite member's `HOST:PORT`, in place of cluster.yaml; no TLS without --dqlite-dir")
	flags.StringVar(&f.MemberAddress, "member-address", "", "the `HOST[:PORT]` of the node's member, if its Node is gone or doesn't tell")
	flags.BoolVar(&f.SkipMember, "skip-member", false, "purge a control node and leave the datastore alone")
	flags.BoolVar(&f.SkipNodeCleanup, "skip-node-cleanup", false, "leave the Node for another controller to delete")
	flags.BoolVar(&f.Force, "force", false, "skip the drain, try every stage, and go on past those that fail")
	flags.BoolVarP(&f.yes, "yes", "y", false, "don't ask")
	f.timeout.addFlag(cmd)
	f.output.addFlag(cmd)
	return cmd
}

// problem says which flags don't go together, or nothing.
func (f purgeFlags) problem() string {
	etcd, dqlite := len(f.EtcdEndpoints) > 0, f.DqliteDir != "" || len(f.DqliteAddresses) > 0
	switch {
	case f.Name == "":
		return "NAME is empty"
	case f.Kubeconfig == "":
		return "missing --kubeconfig"
	case etcd && dqlite:
		return "give the flags of etcd or of dqlite, not both"
	case !etcd && f.EtcdCA+f.EtcdCert+f.EtcdKey != "":
		return "etcd's certificates need --etcd-endpoints"
	case (f.EtcdCert == "") != (f.EtcdKey == ""):
		return "--etcd-cert and --etcd-key go together"
	case f.SkipMember && (etcd || dqlite):
		return "--skip-member leaves the datastore alone, so leave out its flags"
	case f.MemberAddress != "" && !etcd && !dqlite:
		return "--member-address needs --etcd-endpoints or --dqlite-dir"
	}
	return ""
}

func (a *app) purge(ctx context.Context, f purgeFlags) error {
	target, err := purge.Open(f.Access)
	if err != nil {
		return err
	}
	if err := a.canAsk(f.yes); err != nil {
		return err
	}
	planning, cancel := f.timeout.limit(ctx)
	defer cancel()
	plan, err := target.Look(planning, f.Request)
	if err != nil {
		return whilePlanning(planning, err)
	}
	shown := a.stdout
	if f.output.json || !f.yes && !a.stdout.terminal {
		shown = a.stderr // where the question will be
	}
	printPurge(shown, target.APIHost, plan)
	if !f.yes && !a.agrees(ctx, "Purge "+clean(f.Name)+"? [y/N]") {
		return errDeclined
	}

	ctx, cancel = f.timeout.limit(ctx)
	defer cancel()
	start, said := time.Now(), ""
	stages, err := target.Run(ctx, plan, func(stage cluster.Stage, reason string) {
		if reason != said {
			said = reason
			a.stderr.printf("%s\n", clean(about(string(stage), reason)))
		}
	})
	if f.output.json {
		return errors.Join(err, a.stdout.json(service.RemovalResult{Machine: f.Name, Stages: stages}))
	}
	printStages(a.stdout, stages)
	if err == nil {
		a.stdout.printf("%s is purged (%s). Stop its kubelet for good, or the Node registers again.\n", clean(f.Name), brief(time.Since(start)))
	}
	return err
}

func printPurge(s *stream, apiHost string, p purge.Plan) {
	s.printf("%s\n\n", s.paint(bold, clean("Purge "+p.Name+" from the cluster at "+apiHost)))
	line := func(st style, text string) { s.printf("  %s\n", s.paint(st, clean(text))) }
	title := func(m *cluster.Member) string {
		if m.Name == "" {
			return m.String()
		}
		return "the member " + m.Name + " at " + m.URL
	}
	if p.Node != nil && !p.Force {
		line(yellow, "~ cordon the Node and evict its pods")
	}
	if p.StandIn != nil {
		line(yellow, "~ give a vote to "+title(p.StandIn))
	}
	if p.Heir != nil {
		line(yellow, "~ hand the leadership to "+title(p.Heir))
	}
	switch {
	case p.Member != nil:
		line(red, "- remove "+title(p.Member))
	case p.MembersErr != nil:
		line(faint, "# any member it has will stay: "+p.MembersErr.Error())
	}
	switch {
	case p.NodesErr != nil && !p.SkipNodeCleanup:
		line(red, "- try to delete the Node, which can't be read: "+p.NodesErr.Error())
	case p.SkipNodeCleanup:
		line(faint, "# the Node stays")
	case p.Node == nil:
		line(faint, "# there is no Node")
	default:
		line(red, "- delete the Node")
	}
	line(faint, "# the machine is not touched: its kubelet is yours to stop")
	for _, warning := range p.Warnings {
		s.printf("\n%s %s\n", s.paint(yellow, "warning:"), clean(warning))
	}
}
