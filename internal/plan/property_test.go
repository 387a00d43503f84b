package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"skein/internal/cluster"
)

// The driver checks every round of these runs: see purely and check.

// drawSpecs returns a cluster's spec, and the same with more workers and new labels.
func drawSpecs(t *rapid.T) (first, grown string) {
	const providers = `
providers:
  - {name: lab, type: cloud}
  - {name: far, type: cloud, zones: [a, b, c]}
  - {name: rack, type: rack, hosts: [{name: r1}, {name: r2, zone: x}, {name: r3}]}`
	// Each choice has a cloud, so that no pool runs out of room.
	from := rapid.SampledFrom([]string{"lab", "far", "lab, far", "rack, lab", "far, rack"})
	first = providers + rapid.SampledFrom([]string{"", "\nnetwork: {mesh: 192.168.0.240/28, pods: 172.16.240.0/20}"}).Draw(t, "network")
	first += fmt.Sprintf("\npools:\n  - {name: control, role: control, providers: [%s], count: %d}",
		from.Draw(t, "providers"), rapid.SampledFrom([]int{1, 3}).Draw(t, "controls"))
	grown = first
	// The machines of pool w and the name of pool w-1 look alike.
	for _, name := range []string{"w", "w-1"}[:rapid.IntRange(0, 2).Draw(t, "pools")] {
		const pool = "\n  - {name: %s, role: worker, providers: [%s], count: %d, labels: {%s: x}}"
		providers, count := from.Draw(t, "providers"), rapid.IntRange(0, 2).Draw(t, "count")
		first += fmt.Sprintf(pool, name, providers, count, "old")
		grown += fmt.Sprintf(pool, name, providers, count+rapid.IntRange(0, 2).Draw(t, "more"), "new")
	}
	return first, grown
}

// stumble runs some rounds in which steps fail or drag on, readings fail or go
// stale, lost replies leave twins, and the process crashes. Then faults stop.
func stumble(t *rapid.T, d *driver) {
	source := rapid.SampledFrom([]string{"catalog/lab", "listing/lab", "listing/far", "host/control-1", "kubernetes", "etcd"})
	for range rapid.IntRange(0, 20).Draw(t, "rounds") {
		d.round()
		clear(d.failing)
		clear(d.held)
		clear(d.unreadable)
		clear(d.frozen)
		running := slices.Sorted(maps.Keys(d.Activity.Running))
		if len(running) == 0 {
			continue
		}
		step := d.Activity.Running[rapid.SampledFrom(running).Draw(t, "subject")].Step
		switch rapid.SampledFrom([]string{"none", "fail", "hold", "unreadable", "frozen", "twin", "crash"}).Draw(t, "fault") {
		case "fail":
			d.failing[step.ID()] = errBroken
		case "hold":
			d.held[step.ID()] = true
		case "unreadable":
			d.unreadable[source.Draw(t, "source")] = errBroken
		case "frozen":
			d.frozen[source.Draw(t, "source")] = true
		case "twin":
			if m := d.State.Machine(step.Machine); step.Kind == cluster.CreateMachine && !m.Offering.Host {
				d.add(m.Provider, cluster.MachineResource, m.Name)
				d.add(m.Provider, cluster.MachineResource, m.Name)
			}
		case "crash":
			d.restart()
		}
	}
	clear(d.failing)
	clear(d.held)
	clear(d.unreadable)
	clear(d.frozen)
}

func TestOnceFaultsStopTheClusterIsAsPreviewed(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		d := newDriver(t)
		first, grown := drawSpecs(t)
		var promised []string
		for _, spec := range []string{first, grown} {
			for _, c := range d.apply(spec).Changes {
				if c.Kind == "machine" && c.Action == cluster.Add {
					promised = append(promised, c.Name+": "+c.Detail)
				}
			}
			stumble(t, d)
			d.runTo(cluster.Settled)
			d.wantAtRest()
		}

		var got []string
		for _, m := range d.State.Machines {
			place := strings.TrimSuffix(m.Provider+"/"+m.Offering.Zone, "/")
			got = append(got, fmt.Sprintf("%s: %s on %s, %s", m.Name, m.Role, place, m.MeshAddress))
			equal(t, "the mesh that "+m.Name+" holds", m.Connected, d.State.MeshGeneration)
		}
		equal(t, "the machines", got, promised)
		for provider, resources := range d.resources {
			for _, r := range resources {
				if m := d.State.Machine(r.Name); r.Kind == cluster.MachineResource && (m == nil || m.Resource != r) {
					t.Errorf("leaked at %s: %+v", provider, r)
				}
			}
		}
	})
}

func TestDestroyAtAnyPointLeavesNothing(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		d := newDriver(t)
		_, spec := drawSpecs(t)
		d.apply(spec)
		stumble(t, d)
		d.destroy()
		stumble(t, d)
		d.runTo(cluster.Destroyed)
		d.wantNothingLeft()
	})
}
