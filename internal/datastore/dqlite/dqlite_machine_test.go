//go:build machines

package dqlite_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"skein/internal/cluster"
	"skein/internal/datastore"
	"skein/internal/datastore/dqlite"
	"skein/internal/pki"
	"skein/test/servers"
)

func allow(context.Context) error { return nil }

func hosts(n int) (hosts []string) {
	for range n {
		hosts = append(hosts, servers.NewHost())
	}
	return hosts
}

// patiently repeats a change while the members are busy with one of their own.
func patiently(t *testing.T, change func() error) {
	t.Helper()
	servers.Await(t, "dqlite to accept a change", func() error {
		err := change()
		if !errors.Is(err, cluster.ErrNotYet) {
			servers.Check(t, err)
		}
		return err
	})
}

// agreed returns the members, which dqlite's own shell must list too.
func agreed(t *testing.T, d *servers.Dqlite, n int) cluster.Members {
	t.Helper()
	members := servers.AwaitHealthy(t, d.Store, n)
	listing := d.Listing(d.Server(servers.Leader(members)))
	for _, m := range members {
		if !strings.Contains(listing, fmt.Sprintf("%x|%s|", m.ID, m.URL)) || m.Host != d.Server(&m).Host {
			t.Fatalf("%#v is not in:\n%s", m, listing)
		}
	}
	if len(members) != n || len(strings.Fields(listing)) != n {
		t.Fatalf("want %d members: %s\n%s", n, servers.Describe(members), listing)
	}
	return members
}

func TestShrinkingThroughTLS(t *testing.T) {
	t.Parallel()
	ctx, d := t.Context(), servers.StartSecureDqlite(t, hosts(3)...)
	store := servers.Must(dqlite.Open(d.Dir, nil))
	members := agreed(t, d, 3)
	old := servers.Leader(members)
	heir := members.Heir(old.ID, nil)
	for range 2 {
		patiently(t, func() error { return store.MoveLeader(ctx, *old, *heir) })
		if now := servers.Must(store.Members(ctx)); !now.ByID(heir.ID).Leader || now.CheckAddition() != nil {
			t.Fatalf("%s should lead, and all follow: %s", heir, servers.Describe(now))
		}
	}
	patiently(t, func() error { _, err := datastore.Remove(ctx, store, heir.ID, allow); return err })
	if members = agreed(t, d, 2); members.ByID(heir.ID) != nil {
		t.Fatalf("the leader %s should be gone: %s", heir, servers.Describe(members))
	}
	if absent, err := datastore.Remove(ctx, store, heir.ID, allow); !absent || err != nil {
		t.Fatalf("removing it again: %v, %v", absent, err)
	}
	servers.Check(t, store.Remove(ctx, *heir))

	foreign, other := t.TempDir(), servers.Must(pki.NewCA("k8s"))
	dqlite.WriteFolder(t, foreign, map[string][]byte{"cluster.crt": other.Cert, "cluster.key": other.Key})
	for want, store := range map[string]dqlite.Cluster{
		"unknown authority":      servers.Must(dqlite.Open(foreign, store.Addresses)),
		"only one side uses TLS": {Addresses: store.Addresses},
	} {
		if _, err := store.Members(ctx); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheOnlyVoterLeaves(t *testing.T) {
	t.Parallel()
	ctx, d := t.Context(), servers.StartDqlite(t, hosts(2)...)
	members := agreed(t, d, 2)
	if !members[0].Leader || !members[1].Learner {
		t.Fatalf("want a voter and a spare: %s", servers.Describe(members))
	}
	patiently(t, func() error { return d.Store.Remove(ctx, members[0]) })
	last := agreed(t, d, 1)[0]
	if last.ID != members[1].ID || last.Learner {
		t.Fatalf("the spare should have taken over: %#v", last)
	}
	if err := d.Store.Remove(ctx, last); !errors.Is(err, cluster.ErrQuorum) {
		t.Fatalf("removing the last member: %v", err)
	}
	servers.Check(t, d.Store.Promote(ctx, last))
	agreed(t, d, 1)
}

func TestFailures(t *testing.T) {
	t.Parallel()
	ctx, d := t.Context(), servers.StartDqlite(t, hosts(3)...)
	members := agreed(t, d, 3)
	leader, a, b := members[0], members[1], members[2]
	store := dqlite.Cluster{Addresses: []string{leader.URL}}

	d.Server(&a).Kill()
	if _, err := datastore.Remove(ctx, store, b.ID, allow); !errors.Is(err, cluster.ErrQuorum) || !strings.Contains(err.Error(), a.URL) {
		t.Fatalf("removing a healthy member beside a dead one: %v", err)
	}
	d.Server(&b).Freeze()
	if members = servers.Must(store.Members(ctx)); len(members) != 3 || members.Quorate() || !members.ByID(leader.ID).Healthy || servers.Leader(members) != nil {
		t.Fatalf("without a quorum: %s", servers.Describe(members))
	}
	d.Server(&b).Kill()
	if err := store.Remove(ctx, a); !errors.Is(err, cluster.ErrQuorum) {
		t.Fatalf("removing without a quorum: %v", err)
	}

	d.Server(&b).Start()
	servers.AwaitHealthy(t, store, 2)
	patiently(t, func() error { _, err := datastore.Remove(ctx, store, a.ID, allow); return err })
	agreed(t, d, 2)
}
