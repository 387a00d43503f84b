package plan_test

import (
	"fmt"
	"testing"
	"time"

	"skein/internal/cluster"
)

// These tests are of the removals that a manifest causes.

// sized has machines in the zones a and b by turns.
func sized(control, web int) string {
	return fmt.Sprintf(`
providers: [{name: lab, type: cloud, zones: [a, b]}]
pools:
  - {name: control, role: control, providers: [lab], count: %d}
  - {name: web, role: worker, providers: [lab], count: %d}`, control, web)
}

func TestScaleDown(t *testing.T) {
	d := built(t, sized(1, 4))
	d.story(t, "scale-down", d.apply(sized(1, 2)))
	d.wantAtRest()

	freed := d.State.Machine("web-2").MeshAddress.Next()
	d.apply(sized(1, 3))
	d.runTo(cluster.Settled)
	equal(t, "the address of the next machine, which has a new name", d.State.Machine("web-5").MeshAddress.String(), freed.String())
}

func TestScaleDownChooses(t *testing.T) {
	for name, c := range map[string]struct {
		before func(*driver)
		want   []string
	}{
		"the newest":           {func(*driver) {}, []string{"web-1", "web-2"}},
		"one that is stopped":  {func(d *driver) { d.find("lab", "web-2").Power = cluster.Stopped }, []string{"web-1", "web-4"}},
		"one that is missing":  {func(d *driver) { d.remove("lab", "web-2") }, []string{"web-1", "web-4"}},
		"one that is silent":   {func(d *driver) { d.kill("web-1") }, []string{"web-2", "web-3"}},
		"one without its Node": {func(d *driver) { delete(d.nodes, "web-1") }, []string{"web-2", "web-3"}},
		"one that isn't Ready": {func(d *driver) { d.changeNode("web-1", func(n *cluster.Node) { n.Ready = false }) }, []string{"web-2", "web-3"}},
		"a whole broken zone":  {func(d *driver) { d.kill("web-1", "web-3") }, []string{"web-2", "web-4"}},
	} {
		t.Run(name, func(t *testing.T) {
			d := built(t, sized(1, 4))
			c.before(d)
			d.apply(sized(1, 2))
			d.runTo(cluster.Settled)
			d.wantPool("web", c.want...)
			d.wantSteps(cluster.StartMachine)
			d.wantAgreement()
		})
	}
}

func TestScaleDownSparesTheLeader(t *testing.T) {
	spec := edit(small, "count: 1", "count: 3")
	d := built(t, spec)
	d.lead("control-3")
	d.apply(small)
	d.runTo(cluster.Settled)
	d.wantPool("control", "control-3")
	d.wantSteps(cluster.MoveLeader)
}

func TestScaleDownKeepsToItsChoice(t *testing.T) {
	d := built(t, sized(1, 2))
	d.pending[on("web-2", cluster.Drain)] = "a pod is terminating"
	d.apply(sized(1, 1))
	d.runFor(time.Second)
	d.changeNode("web-1", func(n *cluster.Node) { n.Ready = false })
	d.restart()
	d.runFor(time.Second)
	d.wantSteps(cluster.Drain, "web-2")
}

func TestScaleDownWaitsToLearnWhatIsBroken(t *testing.T) {
	d := built(t, sized(1, 2))
	d.changeNode("web-1", func(n *cluster.Node) { n.Ready = false })
	d.apply(sized(1, 1))
	d.restart()
	d.frozen["kubernetes"] = true
	d.runFor(time.Minute)
	d.wantOnly()

	clear(d.frozen)
	d.runTo(cluster.Settled)
	d.wantPool("web", "web-2")
}

func TestPuttingTheManifestBackCancels(t *testing.T) {
	d := built(t, sized(1, 2))
	d.apply(sized(1, 1))
	d.runToStep("web-2", cluster.Drain)
	d.story(t, "put-back", d.apply(sized(1, 2)))
	d.wantAtRest()
}

func TestPuttingItBackTooLateBringsANewMachine(t *testing.T) {
	d := built(t, sized(1, 2))
	d.apply(sized(1, 1))
	d.runToStep("web-2", cluster.StopKubelet)
	d.apply(sized(1, 2))
	d.runTo(cluster.Settled)
	d.wantPool("web", "web-1", "web-3")
	d.wantAgreement()
}

func TestDeleteAPoolAndItsProvider(t *testing.T) {
	const far = "\n  - {name: db, role: worker, providers: [far]}\nproviders: [{name: lab, type: cloud}, {name: far, type: cloud}]"
	d := built(t, small+far)
	d.story(t, "delete-pool", d.apply(small))
	equal(t, "resources left there, and providers", []int{len(d.resources["far"]), len(d.State.Providers)}, []int{0, 1})
	d.wantAtRest()
}

func TestDelistAHost(t *testing.T) {
	d := built(t, mixed)
	d.story(t, "delist-host", d.apply(edit(mixed, "{name: r1}, ", "")))
	equal(t, "whether it is still installed", d.installed["r1"], false)
	d.wantAtRest()
}

func TestAnUnknownCatalogDelistsNoHost(t *testing.T) {
	d := built(t, mixed)
	d.unreadable["catalog/rack"] = errBroken
	d.runTo(cluster.Blocked)
	d.wantStuck("", "the catalog of rack", "it broke")
	d.wantOnly()
}

func TestMoveAHostToAnotherPool(t *testing.T) {
	before := edit(mixed, "{name: r1}, {name: r2}", "{name: r1, pool: metal}")
	d := built(t, before)
	d.story(t, "move-host", d.apply(edit(before, "pool: metal", "pool: db", "name: metal", "name: db")))
	d.wantPool("db", "r1")
	d.wantAtRest()
}

func TestSkipNodeCleanup(t *testing.T) {
	d := built(t, small)
	request := d.requestFor(edit(small, "count: 2", "count: 1"))
	request.Manifest.Metadata.Annotations = map[string]string{cluster.SkipNodeCleanup: "false"}
	d.submit(request)
	d.runTo(cluster.Settled)

	d.wantSteps(cluster.DeleteNode)
	d.wantSteps(cluster.DeleteMachine, "web-2")
	equal(t, "the verdict on its Node", d.finished["web-2"].Of(cluster.StageNode), cluster.Skipped)
	d.wantAtRest()
}
