//go:build machines

package etcd_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"skein/internal/cluster"
	"skein/internal/datastore"
	"skein/internal/datastore/etcd"
	"skein/internal/pki"
	"skein/test/servers"
)

var check = servers.Check

func allow(context.Context) error { return nil }

// patiently repeats a change for as long as etcd says "not yet", and no other error.
func patiently(t *testing.T, change func() error) {
	t.Helper()
	servers.Await(t, "etcd to accept a change", func() error {
		err := change()
		if !errors.Is(err, cluster.ErrNotYet) {
			check(t, err)
		}
		return err
	})
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %v with %q", err, kind, text)
	}
}

func server(e *servers.Etcd, m *cluster.Member) *servers.EtcdMember {
	return e.Members[slices.IndexFunc(e.Members, func(s *servers.EtcdMember) bool { return s.PeerURL == m.URL })]
}

func TestGrowing(t *testing.T) {
	t.Parallel()
	ctx, e := t.Context(), servers.StartEtcd(t, "a")
	store := e.Store() // it is never told of the newcomers
	for i, name := range []string{"b", "c"} {
		newcomer := servers.NewEtcdMember(name)
		patiently(t, func() error { return store.AddLearner(ctx, newcomer.PeerURL) })
		check(t, store.AddLearner(ctx, newcomer.PeerURL))
		members := servers.Must(store.Members(ctx))
		learner := members.Known(name, newcomer.Host)
		if len(members) != i+2 || learner == nil || *learner != (cluster.Member{ID: learner.ID, URL: newcomer.PeerURL, Host: newcomer.Host, Learner: true}) {
			t.Fatalf("want one nameless learner: %s", servers.Describe(members))
		}
		wantError(t, store.AddLearner(ctx, servers.NewEtcdMember("x").PeerURL), nil, "too many learner")
		wantError(t, store.Promote(ctx, *learner), cluster.ErrNotYet, "catching up")

		e.Join(newcomer, e.Members...)
		if m := servers.AwaitHealthy(t, store, i+2).ByID(learner.ID); m.Name != name || !m.Learner {
			t.Fatalf("the learner has started, and is %#v", m)
		}
		patiently(t, func() error { return store.Promote(ctx, *learner) })
		for range 5 { // through the leader or a follower, whichever answers first
			check(t, e.Store().Promote(ctx, *learner))
		}
		if m := servers.Must(store.Members(ctx)).ByID(learner.ID); m.Learner || !m.Healthy {
			t.Fatalf("the learner was promoted, and is %#v", m)
		}
	}

	stale := servers.NewEtcdMember("stale")
	patiently(t, func() error { return store.AddLearner(ctx, stale.PeerURL) })
	nameless := servers.Must(store.Members(ctx)).Known("stale", stale.Host)
	if absent, err := datastore.Remove(ctx, store, nameless.ID, allow); absent || err != nil {
		t.Fatalf("removing a nameless member: %v, %v", absent, err)
	}
	wantError(t, store.Promote(ctx, *nameless), nil, "not found")
	if members := servers.Must(store.Members(ctx)); len(members) != 3 {
		t.Fatal(servers.Describe(members))
	}
	patiently(t, func() error { return store.AddLearner(ctx, stale.PeerURL) })
	if again := servers.Must(store.Members(ctx)).Known("stale", stale.Host); again == nil || again.ID == nameless.ID {
		t.Fatalf("added again at once, it is %#v", again)
	}
}

// cancelling ends its caller's context as the change begins.
type cancelling struct {
	etcd.Cluster
	cancel func()
}

func (c cancelling) Remove(ctx context.Context, m cluster.Member) error {
	c.cancel()
	return c.Cluster.Remove(ctx, m)
}

func TestShrinking(t *testing.T) {
	t.Parallel()
	ctx, e := t.Context(), servers.StartEtcd(t, "a", "b", "c")
	store := e.Store()
	members := servers.AwaitHealthy(t, store, 3)
	for _, s := range e.Members {
		if m := members.Known(s.Name); m == nil || m.URL != s.PeerURL || m.Host != s.Host || m.Learner {
			t.Fatalf("%s is listed as %#v", s.Name, m)
		}
	}

	old := servers.Leader(members)
	heir := members.Heir(old.ID, nil)
	for range 2 {
		check(t, store.MoveLeader(ctx, *old, *heir))
		if now := servers.Must(store.Members(ctx)); !now.ByID(heir.ID).Leader || now.ByID(old.ID).Leader {
			t.Fatalf("%s should lead: %s", heir, servers.Describe(now))
		}
	}

	// Neither a lost lease nor a context that has ended lets a change begin.
	_, err := datastore.Remove(ctx, store, old.ID, func(context.Context) error { return cluster.ErrLeaseLost })
	wantError(t, err, cluster.ErrLeaseLost, "")
	ended, end := context.WithCancel(ctx)
	_, err = datastore.Remove(ended, store, old.ID, func(context.Context) error { end(); return nil })
	wantError(t, err, context.Canceled, "")
	_, err = store.Members(ended)
	wantError(t, err, context.Canceled, "")
	servers.AwaitHealthy(t, store, 3)

	// The leader goes without handing over, known as the only endpoint, as the caller hangs up.
	only := store
	only.Endpoints = []string{server(e, heir).ClientURL}
	patiently(t, func() error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		_, err := datastore.Remove(ctx, cancelling{only, cancel}, heir.ID, allow)
		return err
	})
	if members = servers.AwaitHealthy(t, store, 2); len(members) != 2 || members.ByID(heir.ID) != nil {
		t.Fatalf("%s should be gone: %s", heir, servers.Describe(members))
	}
	if absent, err := datastore.Remove(ctx, store, heir.ID, allow); !absent || err != nil {
		t.Fatalf("removing it again: %v, %v", absent, err)
	}
	check(t, store.Remove(ctx, *heir))

	// Two to one, as the loop does it, with no pause between the steps.
	old = servers.Leader(members)
	heir = members.Heir(old.ID, nil)
	check(t, store.MoveLeader(ctx, *old, *heir))
	patiently(t, func() error { _, err := datastore.Remove(ctx, store, old.ID, allow); return err })
	if now := servers.Must(store.Members(ctx)); len(now) != 1 || !now[0].Leader {
		t.Fatal(servers.Describe(now))
	}
	_, err = datastore.Remove(ctx, store, heir.ID, allow)
	wantError(t, err, cluster.ErrQuorum, "last voter")
}

func TestFailures(t *testing.T) {
	t.Parallel()
	ctx, e := t.Context(), servers.StartEtcd(t, "a", "b", "c")
	store := e.Store()
	members := servers.AwaitHealthy(t, store, 3)
	dead := servers.Leader(members)
	server(e, dead).Kill()
	members = servers.AwaitHealthy(t, store, 2)
	if m := members.ByID(dead.ID); m.Healthy || m.Leader {
		t.Fatalf("the dead member is %#v", m)
	}
	leader := servers.Leader(members)
	follower := members.Heir(leader.ID, nil)
	_, err := datastore.Remove(ctx, store, follower.ID, allow)
	wantError(t, err, cluster.ErrQuorum, "repair or remove "+dead.Name)
	wantError(t, store.AddLearner(ctx, servers.NewEtcdMember("x").PeerURL), cluster.ErrNotYet, "")

	// One that hangs costs the quorum, though the leader has yet to notice.
	server(e, follower).Freeze()
	members = servers.Must(store.Members(ctx))
	if len(members) != 3 || members.Quorate() || !members.ByID(leader.ID).Healthy || servers.Leader(members) != nil {
		t.Fatalf("without a quorum: %s", servers.Describe(members))
	}
	server(e, follower).Kill()
	_, err = datastore.Remove(ctx, store, dead.ID, allow)
	wantError(t, err, cluster.ErrQuorum, "1 of 3 voters are healthy")

	server(e, follower).Start()
	servers.AwaitHealthy(t, store, 2)
	patiently(t, func() error { _, err := datastore.Remove(ctx, store, dead.ID, allow); return err })
	if members = servers.Must(store.Members(ctx)); len(members) != 2 {
		t.Fatal(servers.Describe(members))
	}

	// It comes back believing in its old list, and is not believed.
	server(e, dead).Start()
	for range 20 {
		if members = servers.Must(store.Members(ctx)); len(members) != 2 || !members.Quorate() {
			t.Fatal(servers.Describe(members))
		}
	}
	for _, s := range e.Members {
		s.Kill()
	}
	_, err = store.Members(ctx)
	wantError(t, err, nil, "no etcd member answers")
}

func TestConnecting(t *testing.T) {
	t.Parallel()
	e := servers.StartEtcd(t, "a")
	good := e.Store()
	own := servers.Must(good.TLS())
	foreign := servers.Must(pki.ClientConfig(servers.Must(pki.NewCA("other")), time.Hour, "test"))
	with := func(config *tls.Config) etcd.Cluster {
		return etcd.Cluster{Endpoints: good.Endpoints, TLS: func() (*tls.Config, error) { return config, nil }}
	}
	for want, store := range map[string]etcd.Cluster{
		"unknown authority":      with(&tls.Config{RootCAs: foreign.RootCAs, Certificates: own.Certificates}),
		"no etcd member answers": with(&tls.Config{RootCAs: own.RootCAs, Certificates: foreign.Certificates}),
		"failed to verify":       {Endpoints: good.Endpoints},
		"is not the URL":         {Endpoints: []string{e.Members[0].Host}},
		"none is known":          {},
	} {
		_, err := store.Members(t.Context())
		wantError(t, err, nil, want)
	}

	var dials atomic.Int32
	good.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	if members := servers.Must(good.Members(t.Context())); !members.Quorate() || dials.Load() == 0 {
		t.Fatalf("after %d dials: %s", dials.Load(), servers.Describe(members))
	}
}
