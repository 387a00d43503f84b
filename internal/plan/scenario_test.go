package plan_test

import (
	"slices"
	"testing"
	"time"

	"skein/internal/cluster"
	"skein/internal/manifest"
	"skein/internal/plan"
)

func TestCreate(t *testing.T) {
	d := newDriver(t)
	golden(t, "create", d.apply(mixed))
	d.runTo(cluster.Settled)

	d.wantSteps(cluster.Found, "control-1", "control-2", "control-3")
	d.wantSteps(cluster.StartAPI, "control-1", "control-2", "control-3")
	d.wantSteps(cluster.Join, "r1", "web-1", "web-2")
	equal(t, "bootstraps", len(d.steps(cluster.Bootstrap)), 1)
	var made []string
	for _, r := range d.resources["lab"] {
		made = append(made, r.Name)
	}
	equal(t, "the first things made", made[:2], []string{"network", "firewall"})
	d.wantAtRest()
}

func TestGrow(t *testing.T) {
	d := built(t, mixed)
	golden(t, "grow", d.apply(edit(mixed, "count: 2", "count: 3")+"\n  - {name: db, role: worker, providers: [rack]}"))
	d.runTo(cluster.Settled)

	d.wantSteps(cluster.Install, "r2", "web-3")
	d.wantSteps(cluster.Join, "r2", "web-3")
	d.wantSteps(cluster.Connect, "control-1", "control-2", "control-3", "r1", "r2", "web-1", "web-2", "web-3")
	d.wantAtRest()
}

func TestChangeNodesInPlace(t *testing.T) {
	d := built(t, mixed)
	d.changeNode("web-1", func(n *cluster.Node) { n.Labels["team"] = "shop" })
	golden(t, "relabel", d.apply(edit(mixed, "labels: {tier: web}",
		"labels: {disk: ssd}, annotations: {note: busy}, taints: [{key: web, value: only, effect: NoSchedule}]")))
	d.runTo(cluster.Settled)

	d.wantOnly(cluster.UpdateNode)
	d.wantSteps(cluster.UpdateNode, "web-1", "web-2")
	labels := d.nodes["web-1"].Labels
	equal(t, "the new, the dropped and someone else's label", []string{labels["disk"], labels["tier"], labels["team"]}, []string{"ssd", "", "shop"})
	d.wantAtRest()
}

func TestChangeRegistriesInPlace(t *testing.T) {
	d := built(t, small)
	golden(t, "registries", d.apply(small+"\nregistries: [{name: images.test, mirrors: ['https://mirror.test']}]"))
	d.runTo(cluster.Settled)

	d.wantOnly(cluster.Install)
	d.wantSteps(cluster.Install, "control-1", "web-1", "web-2")
	d.wantAtRest()
}

func TestReorderingIsNoChange(t *testing.T) {
	const (
		control = "\n  - {name: control, role: control, providers: [lab]}"
		a, b    = "{key: a, effect: NoSchedule}", "{key: b, effect: NoExecute}"
		web     = "\n  - {name: web, role: worker, providers: [lab], taints: [" + a + ", " + b + "]}"
	)
	d := built(t, "pools:"+control+web)
	equal(t, "changes", d.apply("pools:"+edit(web, a+", "+b, b+", "+a)+control).Changes, []cluster.Change{})
	d.runTo(cluster.Settled)
	d.wantOnly()
}

func TestImagesReachEveryNode(t *testing.T) {
	d := built(t, small)
	load := func(digest string) cluster.Preview {
		request := d.Request
		request.Images = []cluster.Image{{Digest: digest, Name: "shop:1"}}
		preview := d.submit(request)
		d.runTo(cluster.Settled)
		d.wantOnly(cluster.LoadImage)
		d.wantSteps(cluster.LoadImage, "control-1", "web-1", "web-2")
		return preview
	}
	golden(t, "image", load("first"))
	load("second")
	load("first") // its tag now names the second

	d.apply(edit(small, "count: 2", "count: 3"))
	d.runTo(cluster.Settled)
	var order []cluster.StepID
	for _, step := range d.steps(cluster.LoadImage, cluster.Join) {
		order = append(order, step.ID())
	}
	equal(t, "a later node's steps", order, []cluster.StepID{on("web-3", cluster.LoadImage), on("web-3", cluster.Join)})
}

func TestMendDrift(t *testing.T) {
	d := built(t, mixed)
	d.find("lab", "web-1").Power = cluster.Stopped
	d.changeNode("web-2", func(n *cluster.Node) { n.Labels["tier"] = "db" })
	d.remove("lab", "firewall")
	twin := d.add("lab", cluster.MachineResource, "control-2")
	golden(t, "drift", d.apply(mixed))
	d.runTo(cluster.Settled)

	d.wantOnly(cluster.StartMachine, cluster.UpdateNode, cluster.CreateShared, cluster.DeleteResource)
	d.wantSteps(cluster.StartMachine, "web-1")
	d.wantSteps(cluster.CreateShared, "lab/firewall")
	if deleted := d.steps(cluster.DeleteResource); len(deleted) != 1 || deleted[0].Resource != twin {
		t.Errorf("deleted %+v, want only the twin", deleted)
	}
	d.wantAtRest()
}

func TestPreviewWarnsOfWhatItCannotMend(t *testing.T) {
	d := built(t, mixed)
	d.remove("lab", "web-1")
	delete(d.nodes, "web-2")
	d.unreadable["host/r1"] = errBroken
	golden(t, "damage", d.preview(mixed))

	d.unreadable["listing/lab"], d.unreadable["kubernetes"] = errBroken, errBroken
	golden(t, "unknown", d.preview(mixed))
}

func TestResumeAfterACrash(t *testing.T) {
	d := newDriver(t)
	d.apply(small)
	d.runUntil("creation", func() bool { return len(d.steps(cluster.CreateMachine)) > 0 })
	d.restart()
	golden(t, "resume", d.apply(small))
	d.runTo(cluster.Settled)
	equal(t, "resources ever made", d.made, 2+3)
}

func TestDestroy(t *testing.T) {
	d := built(t, mixed)
	golden(t, "destroy", d.destroy())
	d.runTo(cluster.Destroyed)

	d.wantSteps(cluster.ResetHost, "r1")
	var order []string
	for _, step := range d.steps(cluster.DeleteMachine, cluster.DeleteResource) {
		order = append(order, step.Subject())
	}
	equal(t, "the last things deleted", order[5:], []string{"lab/firewall", "lab/network"})
	d.wantNothingLeft()
}

func TestDestroyCutsBuildingShort(t *testing.T) {
	d := newDriver(t)
	d.held[on("web-1", cluster.Install)], d.held[on("web-2", cluster.CreateMachine)] = true, true
	d.apply(small)
	d.runFor(time.Minute)
	d.destroy()
	d.round()
	equal(t, "aborted", d.last.Abort, []string{"web-1"})

	// What a provider is making has to be known before it can be deleted.
	d.runFor(time.Minute)
	d.wantSteps(cluster.DeleteMachine, "control-1", "web-1")
	d.wantSteps(cluster.DeleteResource)
	clear(d.held)
	d.runTo(cluster.Destroyed)
	d.wantNothingLeft()
}

func TestAHostThatFailsItsCheckCostsNothing(t *testing.T) {
	d := newDriver(t)
	d.failing[on("r2", cluster.CheckHost)] = cluster.NeedsUser(errBroken, "mend it")
	d.apply(edit(mixed, "[rack], count: 1", "[rack], count: 2"))
	d.runTo(cluster.Blocked)
	d.wantStuck("r2", "it broke", "mend it")
	equal(t, "resources made, and hosts installed", []int{d.made, len(d.installed)}, []int{0, 0})

	d.destroy()
	d.runTo(cluster.Destroyed)
	if slices.ContainsFunc(d.steps(cluster.ResetHost), func(s cluster.Step) bool { return s.Machine == "r2" }) {
		t.Error("reset a host that may be someone else's")
	}
}

func TestASlowWorkerDelaysNoOther(t *testing.T) {
	d := newDriver(t)
	d.held[on("web-1", cluster.CreateMachine)] = true
	d.apply(small)
	d.runUntil("web-2 being ready", func() bool { return d.State.Machine("web-2").Phase == cluster.Ready })
	clear(d.held)
	d.runTo(cluster.Settled)
}

func TestFoundersStartTogether(t *testing.T) {
	d := newDriver(t)
	d.held[on("control-3", cluster.Install)] = true
	d.apply(mixed)
	d.runFor(time.Minute)
	d.wantSteps(cluster.Found)
	d.wantWait("control-1", "waiting for the other machines")

	clear(d.held)
	d.runUntil("founding", func() bool { return len(d.steps(cluster.Found)) > 0 })
	d.wantSteps(cluster.Found, "control-1", "control-2", "control-3")
}

func TestWhatNodesCarry(t *testing.T) {
	const control = "node-role.kubernetes.io/control-plane"
	d := built(t, mixed)
	web := d.nodes["web-2"]
	equal(t, "a worker's labels", web.Labels, map[string]string{
		"tier": "web", "skein.cluster/pool": "web", "skein.cluster/provider": "lab", "node-role.kubernetes.io/worker": "",
		"topology.kubernetes.io/region": "east", "topology.kubernetes.io/zone": "b",
	})
	equal(t, "its provider ID", web.ProviderID, d.find("lab", "web-2").ProviderID)

	const alone = "pools:\n  - {name: control, role: control, providers: [lab]}"
	d = built(t, alone)
	equal(t, "the taints of a control node with no workers", d.nodes["control-1"].Taints, nil)
	d.apply(small)
	d.runTo(cluster.Settled)
	equal(t, "its taints once there are some", d.nodes["control-1"].Taints, []manifest.Taint{{Key: control, Effect: "NoSchedule"}})
}

func TestHealth(t *testing.T) {
	d := built(t, mixed)
	d.find("lab", "control-2").Power = cluster.Stopped
	d.changeNode("control-3", func(n *cluster.Node) { n.Ready = false })
	d.remove("lab", "web-1")
	delete(d.nodes, "web-2")
	d.observe(d.Request)
	equal(t, "health", purely(t, d.Input, plan.Health), map[string]plan.Condition{
		"control-1": plan.Healthy, "control-2": plan.Stopped, "control-3": plan.NotReady,
		"web-1": plan.Missing, "web-2": plan.NoNode, "r1": plan.Healthy,
	})

	d.unreadable["listing/lab"], d.unreadable["kubernetes"] = errBroken, errBroken
	d.observe(d.Request)
	for name, condition := range plan.Health(d.Input) {
		equal(t, name+" when nothing can be read", condition, plan.Unknown)
	}
}
