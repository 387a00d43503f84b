package plan_test

import (
	"testing"
	"time"

	"skein/internal/cluster"
)

func TestUnknownChangesNothing(t *testing.T) {
	for _, source := range []string{"catalog/lab", "listing/lab", "listing/rack", "host/control-1", "host/r1", "kubernetes", "etcd"} {
		for name, hide := range map[string]func(*driver){
			"fails":         func(d *driver) { d.unreadable[source] = errBroken },
			"never answers": func(d *driver) { d.frozen[source] = true },
		} {
			t.Run(source+" "+name, func(t *testing.T) {
				d := built(t, mixed)
				d.restart()
				hide(d)
				d.runFor(5 * time.Minute)
				d.wantOnly()
				equal(t, "recorded machines", len(d.State.Machines), 6)
			})
		}
	}
}

func TestAnOldListingProvesNoAbsence(t *testing.T) {
	d := built(t, small)
	d.apply(edit(small, "count: 2", "count: 3"))
	d.frozen["listing/lab"] = true
	d.runUntil("web-3 being ready", func() bool { return d.State.Machine("web-3").Phase == cluster.Ready })
	if w := d.wantWait("", "the resources at lab"); w.Stuck || d.State.Report.Outcome != cluster.Working {
		t.Errorf("want to wait for a new listing, got %+v", d.State.Report)
	}
	clear(d.frozen)
	d.runTo(cluster.Settled)
}

func TestAnOldListingDeletesNoTwin(t *testing.T) {
	d := built(t, small)
	d.add("lab", cluster.MachineResource, "web-1")
	d.round()
	d.frozen["listing/lab"] = true
	d.runFor(time.Minute)
	equal(t, "deletions", len(d.steps(cluster.DeleteResource)), 1)
}

func TestAMachineThatWasNeverPlannedIsLeftAlone(t *testing.T) {
	d := built(t, small)
	for _, name := range []string{"web-3", "db-1", "web", "web-0"} {
		d.add("lab", cluster.MachineResource, name)
	}
	d.add("lab", cluster.SharedResource, "gateway")
	d.wantAtRest()
}

func TestDestroyEndsOnlyOnProof(t *testing.T) {
	d := built(t, small)
	d.unreadable["listing/lab"] = errBroken
	d.destroy()
	d.runTo(cluster.Blocked)
	d.wantStuck("", "the resources at lab", "it broke")
	d.wantSteps(cluster.DeleteResource)

	clear(d.unreadable)
	d.runTo(cluster.Destroyed)
	d.wantNothingLeft()
}

func TestDestroyOutwaitsALaggingListing(t *testing.T) {
	d := newDriver(t)
	d.listingLag = time.Minute
	d.apply(small)
	d.runTo(cluster.Settled)
	d.destroy()
	d.runFor(d.listingLag / 2)
	d.wantSteps(cluster.DeleteResource)

	d.add("lab", cluster.MachineResource, "web-1") // a twin comes to light
	d.runTo(cluster.Destroyed)
	d.wantNothingLeft()
}

func TestAfterACrashALaggingListingProvesNothing(t *testing.T) {
	d := newDriver(t)
	d.listingLag = time.Minute
	d.apply(small)
	d.runUntil("installing", func() bool { return len(d.steps(cluster.Install)) == 3 })
	d.restart()
	all := d.resources["lab"]
	d.resources["lab"] = nil
	d.started = nil
	d.runFor(d.listingLag / 2)
	d.wantSteps(cluster.CreateShared)
	if w := d.wantWait("", "the resources at lab"); w.Stuck || len(d.State.Report.Waits) > 1 {
		t.Errorf("want to wait only for the listing, got %+v", d.State.Report)
	}

	d.resources["lab"] = all
	d.runTo(cluster.Settled)
}

func TestAStaleCopyOfTheStateDoesNothing(t *testing.T) {
	for name, request := range map[string]func(*driver){
		"growing":    func(d *driver) { d.apply(edit(small, "count: 2", "count: 3")) },
		"destroying": func(d *driver) { d.destroy() },
	} {
		t.Run(name, func(t *testing.T) {
			d := built(t, small)
			d.superseded["web-2"] = true
			request(d)
			d.restart()
			for _, m := range d.State.Machines {
				d.frozen["host/"+m.Name] = true
			}
			d.runFor(time.Minute)
			d.wantWait("", "reading the machines")

			clear(d.frozen)
			d.runTo(cluster.Blocked)
			d.wantStuck("web-2", "another copy", "--take-over")
			d.wantOnly()
		})
	}
}
