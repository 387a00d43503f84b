//go:build machines && full

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"skein/internal/cluster"
	"skein/test/rig"
)

func TestControlPlaneChanges(t *testing.T) {
	l := newLab(t)
	l.write(t, controls(3), workers(1))
	l.ok(t, apply...)
	core := func(n int) string { return strings.Replace(controls(n), "name: control", "name: core", 1) }
	inOrder(t,
		scenario{"each control node can be stopped", func(t *testing.T) {
			for _, name := range l.named(t, "control") {
				l.stopControl(t, name)
			}
		}},
		scenario{"all three are replaced by another pool", l.writing(func(t *testing.T) {
			l.write(t, core(3), workers(1))
			l.ok(t, "apply", "--yes", "--timeout=15m")
			l.agree(t, 3, 1)
			same(t, "the control machines", l.named(t, "co"), []string{"core-1", "core-2", "core-3"})
		})},
		scenario{"a nameless learner is cleared away, and three become five", l.writing(func(t *testing.T) {
			add := `{"peerURLs": ["https://127.0.0.9:2380"], "isLearner": true}`
			eventually(t, func() error { return l.tryEtcd(t, "core-1", "cluster/member/add", add, &etcdView{}) })
			l.write(t, core(5), workers(1))
			contains(t, l.ok(t, apply...), "- member https://127.0.0.9:2380")
			l.agree(t, 5, 1)
		})},
		scenario{"five become three, the dead one first", l.writing(func(t *testing.T) {
			rig.Stop(t, l.Home, "core-1")
			l.awaitLeader(t)
			l.write(t, core(3), workers(1))
			contains(t, l.ok(t, apply...), "- machine core-1")
			l.agree(t, 3, 1)
		})},
		scenario{"a healthy one is replaced after its successor votes", l.writing(func(t *testing.T) {
			l.replace(t, l.named(t, "core")[0], "promote its etcd member", "remove its etcd member")
		})},
		scenario{"a dead one is replaced before", l.writing(func(t *testing.T) {
			dead := l.named(t, "core")[0]
			rig.Stop(t, l.Home, dead)
			l.awaitLeader(t)
			l.replace(t, dead, "remove its etcd member", "add its etcd member")
		})},
		scenario{"the cluster returns from a power cut by itself", func(t *testing.T) {
			all := l.named(t, "")
			for _, name := range all {
				rig.Stop(t, l.Home, name)
			}
			for _, name := range all {
				rig.Start(t, l.Home, name)
			}
			eventually(t, func() error { return l.Run(t.Context(), "kubectl", "demo", "get", "--raw", "/readyz").Err() })
			l.ok(t, apply...)
			l.agree(t, 3, 1)
		}},
		scenario{"destroy leaves nothing", l.destroy},
	)
}

// replace replaces a machine, and checks that one step came before another.
func (l lab) replace(t *testing.T, name, earlier, later string) {
	out := l.Run(t.Context(), "node", "replace", "demo", name, "--yes", "--timeout=8m")
	must(t, out.Err())
	_, rest, _ := strings.Cut(out.Stderr, earlier+": done")
	contains(t, rest, later+": done")
	l.agree(t, 3, 1)
}

func TestStaticRemovals(t *testing.T) {
	hosts := rig.New(t)
	one, two := hosts.Bare(t, "one"), hosts.Bare(t, "two")
	l := newLab(t)
	l.write(t, rack(entry(one, ""), entry(two, "")), controls(1), metal(2))
	l.ok(t, apply...)
	type verdicts = map[cluster.Stage]cluster.Verdict
	inOrder(t,
		scenario{"a removed host is reset, and stays out until it is allowed", func(t *testing.T) {
			l.ok(t, remove("one")...)
			same(t, "the traces", traces(t, one), nil)
			contains(t, l.fails(t, apply...), "skein node allow demo one")
			l.agree(t, 1, 1)
			l.ok(t, "node", "allow", "demo", "one")
			l.ok(t, apply...)
			l.agree(t, 1, 2)
		}},
		scenario{"a dead host is forced out, and can't rejoin", func(t *testing.T) {
			must(t, two.Stop(t.Context()))
			l.stages(t, 1, remove("two", "--force"), verdicts{"kubelet": "failed", "machine": "failed", "mesh": "done", "node": "done"})
			l.agree(t, 1, 1)
			must(t, two.Start(t.Context()))
			eventually(t, func() error {
				if log := two.Run(t, "journalctl -b -u kubelet --no-pager"); strings.Count(log, "Unable to register node") < 3 {
					return fmt.Errorf("the kubelet has not tried and failed:\n%s", log)
				}
				return nil
			})
			l.agree(t, 1, 1)
		}},
		scenario{"once allowed, it is reset before it is used", func(t *testing.T) {
			key := two.Run(t, "wg show skein0 public-key")
			l.ok(t, "node", "allow", "demo", "two")
			l.ok(t, apply...)
			l.agree(t, 1, 2)
			if two.Run(t, "wg show skein0 public-key") == key {
				t.Error("the host kept its old key")
			}
		}},
		scenario{"a forced removal can be repeated until nothing is left", func(t *testing.T) {
			must(t, two.Stop(t.Context()))
			l.stages(t, 1, remove("two", "--force"), verdicts{"machine": "failed"})
			must(t, two.Start(t.Context()))
			l.stages(t, 0, remove("two", "--force"), verdicts{"machine": "done", "node": "already absent"})
			same(t, "the traces", traces(t, two), nil)
		}},
		scenario{"a delisted host leaves its Node to another controller", func(t *testing.T) {
			l.write(t, controls(1))
			l.edit(t, "{name: demo}", "{name: demo, annotations: {"+cluster.SkipNodeCleanup+": ''}}")
			l.ok(t, apply...)
			same(t, "the traces", traces(t, one), nil)
			l.kubectl(t, "get", "node", "one")
		}},
		scenario{"a Node that only Kubernetes knows takes force", func(t *testing.T) {
			l.write(t, controls(1))
			l.ok(t, apply...)
			contains(t, l.fails(t, remove("one")...), "--force")
			l.stages(t, 0, remove("one", "--force"), verdicts{"member": "already absent", "node": "done"})
			l.agree(t, 1, 0)
		}},
		scenario{"destroy leaves nothing", l.destroy},
	)
}
