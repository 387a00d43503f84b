//go:build machines

package purge_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"skein/internal/cluster"
	"skein/internal/service"
	"skein/test/drive"
	"skein/test/servers"
)

const (
	kubeadmLabel  = "node-role.kubernetes.io/control-plane"
	microK8sLabel = "node.kubernetes.io/microk8s-controlplane"
)

// user runs the binary against one API server.
type user struct {
	*testing.T
	skein drive.Skein
	api   *servers.API
	flags []string
}

func (u user) with(flags ...string) user {
	u.flags = slices.Concat(u.flags, flags)
	return u
}

func (u user) args(name string) []string {
	return slices.Concat([]string{"node", "purge", name, "--kubeconfig", u.api.Kubeconfig}, u.flags)
}

// purge checks the exit code and each stage's verdict, and looks for texts in the output.
func (u user) purge(name string, code int, verdicts string, texts ...string) {
	u.Helper()
	out := u.skein.Run(u.Context(), u.with("--yes", "-o", "json").args(name)...)
	var result service.RemovalResult
	if out.Stdout != "" {
		servers.Check(u, json.Unmarshal([]byte(out.Stdout), &result))
	}
	var got []string
	for _, stage := range result.Stages {
		got = append(got, string(stage.Verdict))
	}
	if strings.Join(got, ", ") != verdicts || verdicts != "" && result.Machine != name {
		u.Fatalf("want %q of %s", verdicts, out)
	}
	u.expect(out, code, texts...)
}

func (u user) expect(out drive.Outcome, code int, texts ...string) {
	u.Helper()
	if out.Code != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(out.Stdout+out.Stderr, text) }) {
		u.Fatalf("want exit code %d and %q of %s", code, texts, out)
	}
}

// refused checks that a purge fails before it has changed the Node.
func (u user) refused(name string, texts ...string) {
	u.Helper()
	before := u.node(name)
	u.purge(name, 1, "", texts...)
	u.wantNode(name, before)
}

// answer purges on a terminal.
func (u user) answer(name, line string) drive.Outcome {
	keyboard := servers.Must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
	defer keyboard.Close()
	servers.Check(u, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	terminal := servers.Must(os.OpenFile(fmt.Sprint("/dev/pts/", servers.Must(unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN))), os.O_RDWR|unix.O_NOCTTY, 0))
	defer terminal.Close()
	servers.Must(keyboard.WriteString(line + "\n"))
	cmd := u.skein.Command(u.Context(), u.args(name)...)
	cmd.Stdin = terminal
	return drive.Finish(cmd)
}

func (u user) addNode(name, label string, addresses ...string) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{label: ""}}}
	for _, address := range addresses {
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address})
	}
	servers.Await(u, "the API server", func() error { // its etcd may just have lost a member
		if _, err := u.api.CoreV1().Nodes().Create(u.Context(), node, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	})
}

// node says whether a Node is absent, cordoned or untouched.
func (u user) node(name string) (state string) {
	u.Helper()
	servers.Await(u, "the API server", func() error { // its etcd may just have lost a member
		switch node, err := u.api.CoreV1().Nodes().Get(u.Context(), name, metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
			state = "absent"
		case err != nil:
			return err
		case node.Spec.Unschedulable:
			state = "cordoned"
		default:
			state = "untouched"
		}
		return nil
	})
	return state
}

func (u user) wantNode(name, want string) {
	u.Helper()
	if got := u.node(name); got != want {
		u.Fatalf("the Node %s is %s, want %s", name, got, want)
	}
}

func TestPurge(t *testing.T) {
	skein := servers.Must(drive.New())
	t.Cleanup(func() {
		if err := os.Remove(skein.Home); err != nil {
			t.Errorf("the home should have stayed empty: %v", err)
		}
	})
	e := servers.StartEtcd(t, "cp-1", "cp-2", "cp-3")
	api := servers.StartAPI(t, e)
	t.Run("workers", func(t *testing.T) { workers(user{T: t, skein: skein, api: api}) })
	t.Run("dqlite", func(t *testing.T) { onDqlite(user{T: t, skein: skein, api: api}) })
	t.Run("dqlite with a spare", func(t *testing.T) { onDqliteWithASpare(user{T: t, skein: skein, api: api}) })
	t.Run("etcd", func(t *testing.T) { onEtcd(user{T: t, skein: skein, api: api}, e) }) // last: it ends the API server
}

func workers(u user) {
	ctx, pods, budgets := u.Context(), u.api.CoreV1().Pods("kube-system"), u.api.PolicyV1().PodDisruptionBudgets("kube-system")
	for _, name := range []string{"worker-a", "worker-b", "worker-c"} {
		u.addNode(name, "worker")
	}
	labels := map[string]string{"app": "shop"}
	pod := servers.Must(pods.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "shop-0", Labels: labels},
		Spec:       corev1.PodSpec{NodeName: "worker-a", Containers: []corev1.Container{{Name: "shop", Image: "skein.invalid/shop"}}},
	}, metav1.CreateOptions{}))
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	servers.Must(pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{}))
	servers.Must(budgets.Create(ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "keep-shop"},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: labels}},
	}, metav1.CreateOptions{}))

	u.with("--force").refused("wroker-a", "did you mean worker-a?")
	u.with("--kubeconfig", u.api.Unprivileged).refused("worker-a", "forbidden")
	u.expect(u.answer("worker-a", "n"), 1, "- delete the Node", "Purge worker-a? [y/N]", "nothing was changed")
	u.wantNode("worker-a", "untouched")

	u.with("--timeout=3s").purge("worker-a", 1, "failed", "timed out after 3s", "pod kube-system/shop-0", "keep-shop", "kubectl uncordon worker-a")
	u.wantNode("worker-a", "cordoned")
	servers.Check(u, budgets.Delete(ctx, "keep-shop", metav1.DeleteOptions{}))
	u.expect(u.answer("worker-a", "y"), 0, "worker-a is purged", "Stop its kubelet")
	u.wantNode("worker-a", "absent")
	if servers.Must(pods.Get(ctx, "shop-0", metav1.GetOptions{})).DeletionTimestamp == nil {
		u.Fatal("the pod was not evicted")
	}
	u.refused("worker-a", "there is no Node named worker-a")

	u.with("--skip-node-cleanup").purge("worker-b", 0, "done, skipped, skipped, skipped")
	u.wantNode("worker-b", "cordoned")

	dead := u.with("--etcd-endpoints", servers.NewEtcdMember("dead").ClientURL)
	dead.refused("worker-c", "no etcd member answers")
	dead.with("--force").purge("worker-c", 1, "skipped, failed, failed, done", "not wholly purged", "if it has a member")
	u.wantNode("worker-c", "absent")
}

func onDqlite(u user) {
	d := servers.StartSecureDqlite(u, servers.NewHost(), servers.NewHost(), servers.NewHost())
	names := map[string]string{}
	for i, m := range d.Members {
		names[m.Address] = fmt.Sprint("micro-", i)
		u.addNode(names[m.Address], microK8sLabel, "fd00::1", m.Host)
	}
	leader := servers.Leader(servers.AwaitHealthy(u, d.Store, 3))
	u.with("--force").refused(names[leader.URL], "is a control node", "--dqlite-dir")

	u = u.with("--dqlite-dir", d.Dir)
	u.purge(names[leader.URL], 0, "done, done, done, done", "hand the leadership to the member at ")
	u.wantNode(names[leader.URL], "absent")
	members := servers.AwaitHealthy(u, d.Store, 2)
	if listing := d.Listing(d.Server(&members[0])); strings.Contains(listing, leader.URL) || len(strings.Fields(listing)) != 2 {
		u.Fatalf("after purging %s:\n%s", leader.URL, listing)
	}

	// A Node that was deleted by hand leaves nothing to match by.
	leader = servers.Leader(members)
	gone := members.Without(leader.ID)[0]
	servers.Check(u, u.api.CoreV1().Nodes().Delete(u.Context(), names[gone.URL], metav1.DeleteOptions{}))
	u.refused(names[gone.URL], "no Node has the address of "+gone.URL, "--member-address")
	u.with("--member-address", leader.Host).refused(names[gone.URL], "belongs to the Node "+names[leader.URL])
	u.with("--member-address", gone.Host).purge(names[gone.URL], 0, "already absent, already absent, done, already absent")
	u.with("--force").refused(names[leader.URL], "it is the last voter")
	if listing := d.Listing(d.Server(leader)); len(strings.Fields(listing)) != 1 {
		u.Fatal(listing)
	}
}

func onDqliteWithASpare(u user) {
	d := servers.StartDqlite(u, servers.NewHost(), servers.NewHost())
	voter, spare := d.Members[0], d.Members[1]
	u.addNode("snap-0", kubeadmLabel, voter.Host)
	u.with("--dqlite-address", spare.Address, "--dqlite-address", voter.Address).purge("snap-0", 0, "done, done, done, done", spare.Address+" now votes", spare.Address+" now leads")
	if listing := d.Listing(spare); !strings.HasSuffix(listing, "|"+spare.Address+"|voter\n") || len(strings.Fields(listing)) != 1 {
		u.Fatal(listing)
	}
}

func onEtcd(u user, e *servers.Etcd) {
	store, byName := e.Store(), map[string]*servers.EtcdMember{}
	for _, m := range e.Members {
		byName[m.Name] = m
		u.addNode(m.Name, kubeadmLabel, m.Host)
	}
	wantMembers := func(n int, gone string) cluster.Members {
		u.Helper()
		members := servers.AwaitHealthy(u, store, n)
		if len(members) != n || members.Known(gone) != nil {
			u.Fatalf("want %d members without %q: %s", n, gone, servers.Describe(members))
		}
		return members
	}
	u.addNode("cp-external", kubeadmLabel)
	u.with("--skip-member").purge("cp-external", 0, "done, skipped, skipped, done")
	u = u.with("--etcd-endpoints", strings.Join(store.Endpoints, ","), "--etcd-ca", e.CA, "--etcd-cert", e.Cert, "--etcd-key", e.Key)

	// A join that never finished has left a nameless learner.
	joiner := servers.NewEtcdMember("cp-4")
	servers.Await(u, "a learner", func() error { return store.AddLearner(u.Context(), joiner.PeerURL) })
	u.addNode("cp-4", kubeadmLabel, joiner.Host)
	u.purge("cp-4", 0, "done, already absent, done, done")

	members := wantMembers(3, "cp-4")
	leader := servers.Leader(members)
	down := byName[members.Heir(leader.ID, nil).Name]
	down.Kill()
	u.with("--force").refused(leader.Name, "quorum is at risk", "repair or remove "+down.Name)
	u.refused(leader.Name, "quorum is at risk")
	down.Start()

	leader = servers.Leader(wantMembers(3, "cp-4"))
	u.purge(leader.Name, 0, "done, done, done, done", "now leads")
	u.wantNode(leader.Name, "absent")
	members = wantMembers(2, leader.Name)

	// Its kubelet was left running.
	u.addNode(leader.Name, kubeadmLabel, leader.Host)
	u.purge(leader.Name, 0, "done, already absent, already absent, done")

	u.api.Kill()
	leader = servers.Leader(members)
	u.purge(leader.Name, 1, "", "list the Nodes")
	u.with("--force").purge(leader.Name, 1, "skipped, done, done, failed", "not wholly purged")
	wantMembers(1, leader.Name)
}
