package plan

import (
	"time"

	"skein/internal/cluster"
)

// This file says what the inventory proves. Nothing else in the package may
// take a thing's absence from a reading for a fact.

// listing is a provider's resources by subject, with the time up to which it
// is sure to reflect every change.
type listing struct {
	resources map[string][]cluster.Resource
	asOf      time.Time
}

func (r *round) indexListing(p *cluster.Provider) {
	reading := r.Inventory.Listings[p.Spec.Name]
	if !reading.OK() {
		return
	}
	l := listing{make(map[string][]cluster.Resource, len(reading.Value)), reading.Began.Add(-p.ListingLag)}
	for _, res := range reading.Value {
		subject := cluster.ResourceSubject(p.Spec.Name, res)
		l.resources[subject] = append(l.resources[subject], res)
	}
	r.listings[p.Spec.Name] = l
}

// fresh reports whether something read as of a time reflects every step on a subject.
func (r *round) fresh(subject string, realm cluster.Realm, asOf time.Time) bool {
	if running, ok := r.Activity.Running[subject]; ok && running.Step.Kind.Realm() == realm || r.claimed[subject] == realm {
		return false
	}
	return asOf.After(r.Activity.Ended[cluster.Touch{Subject: subject, Realm: realm}]) && asOf.After(r.Activity.Unsure)
}

// listed returns what a provider holds under a subject, if that is known.
func (r *round) listed(provider, subject string) (resources []cluster.Resource, known bool) {
	l, ok := r.listings[provider]
	if !ok || !r.fresh(subject, cluster.AtProvider, l.asOf) {
		return nil, false
	}
	return l.resources[subject], true
}

// resourceOf returns the machine's own resource, or nil if it is absent.
func (r *round) resourceOf(m *cluster.Machine) (res *cluster.Resource, known bool) {
	resources, known := r.listed(m.Provider, m.Name)
	for i := range resources {
		if resources[i].ID == m.Resource.ID {
			return &resources[i], true
		}
	}
	return nil, known
}

// nodeOf returns the machine's Node, or nil if it is absent.
func (r *round) nodeOf(m *cluster.Machine) (node *cluster.Node, known bool) {
	reading := r.Inventory.Kubernetes
	if !reading.OK() || !r.fresh(m.Name, cluster.InKubernetes, reading.Began) {
		return nil, false
	}
	if n, ok := reading.Value.Nodes[m.Name]; ok {
		return &n, true
	}
	return nil, true
}

// members returns etcd's member list, if it was read after the last change to it.
func (r *round) members() (members cluster.Members, known bool) {
	reading := r.Inventory.Etcd
	for _, running := range r.Activity.Running {
		if running.Step.Kind.Realm() == cluster.InEtcd {
			return nil, false
		}
	}
	if !reading.OK() || r.changingEtcd || !r.fresh("", cluster.InEtcd, reading.Began) {
		return nil, false
	}
	return reading.Value, true
}

// unreachable returns why the machine last failed to answer over SSH, or nil.
func (r *round) unreachable(m *cluster.Machine) error {
	return r.Inventory.Hosts[m.Name].Err
}

// down reports whether steps on the machine would be in vain just now.
func (r *round) down(m *cluster.Machine) bool {
	return m.Resource.Power == cluster.Stopped || r.unreachable(m) != nil
}

// stateIsCurrent holds everything back until the records say how the request now
// reaches the user's own hosts, and the machines have had the chance to say that a
// newer copy of the state exists.
func (r *round) stateIsCurrent() bool {
	for _, p := range r.State.Providers {
		if p.Hosts && !r.Inventory.Listings[p.Spec.Name].Taken() {
			r.awaitListing(p.Spec.Name)
			return false
		}
	}
	heard, unasked := false, false
	for m := range r.machines() {
		reading := r.Inventory.Hosts[m.Name]
		if reading.Value.Superseded {
			r.stuck(m.Name, cluster.Superseded, "another copy of this cluster's state has changed the machine since this copy did; "+
				"use that copy or, if it is lost for good, give --take-over to `skein apply`, `skein node remove` or `skein destroy`")
			return false
		}
		// Machines installed in this run were asked before they were changed.
		_, visited := r.Activity.Ended[cluster.Touch{Subject: m.Name, Realm: cluster.OnHost}]
		if m.Installed != "" && !visited && m.Resource.Power != cluster.Stopped {
			heard, unasked = heard || reading.OK(), unasked || !reading.Taken()
		}
	}
	if unasked && (!heard || r.Request.Destroy || !r.waited("", "the machines", time.Second)) {
		r.awaitReading("", "the machines", nil, "")
		return false
	}
	if unasked {
		r.waitFor("", "the machines", "reading the machines")
	}
	return true
}
