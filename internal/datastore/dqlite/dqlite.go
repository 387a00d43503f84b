// Package dqlite reads and changes the membership of a dqlite cluster, in which
// MicroK8s and older releases of k8s-snap keep Kubernetes.
//
// It speaks the few requests that this takes directly, and keeps no connection
// between calls. It needs the address of one member that answers.
package dqlite

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"skein/internal/cluster"
)

const (
	// answerTime is how long a member may take to answer, or to learn of a new
	// leader, and still count as healthy.
	answerTime = 3 * time.Second
	pause      = 50 * time.Millisecond
)

// Cluster is one dqlite cluster. It implements datastore.Store.
type Cluster struct {
	// Addresses are those of some members, as HOST:PORT.
	Addresses []string
	// TLS is nil for members that use none.
	TLS *tls.Config
}

// call connects to one member for one piece of work.
func (c Cluster) call(ctx context.Context, address string, work func(io.ReadWriter) error) error {
	dial := new(net.Dialer).DialContext
	if c.TLS != nil {
		dial = (&tls.Dialer{Config: c.TLS}).DialContext
	}
	conn, err := dial(ctx, "tcp", address)
	if err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
		if err = send(conn, protocolVersion); err == nil {
			err = work(conn)
		}
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		err = errors.New("it hung up, as a member does if only one side uses TLS")
	}
	return fmt.Errorf("%s: %w", address, err)
}

// views holds the answers of the members that gave one, by address.
type views map[string]view

// survey asks the members that it knows of, and then those that they know of.
func (c Cluster) survey(ctx context.Context) (views, error) {
	const rounds = 3 // a stale list, the leader that one of those names, and its list
	seen, failures, asked := views{}, map[string]error{}, map[string]bool{"": true}
	next := c.Addresses
	for range rounds {
		var (
			mu    sync.Mutex
			calls sync.WaitGroup
		)
		for _, address := range next {
			if asked[address] {
				continue
			}
			asked[address] = true
			calls.Go(func() {
				v, err := c.ask(ctx, address)
				mu.Lock()
				defer mu.Unlock()
				if failures[address] = err; err == nil {
					seen[address] = v
				}
			})
		}
		calls.Wait()
		next = nil
		for _, v := range seen {
			next = append(next, v.leader)
			for _, e := range v.list {
				next = append(next, e.address)
			}
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case len(failures) == 0:
		return nil, errors.New("no dqlite member is known")
	case len(seen) == 0:
		return nil, fmt.Errorf("no dqlite member answers: %w", failures[slices.Min(slices.Collect(maps.Keys(failures)))])
	}
	return seen, nil
}

func (c Cluster) ask(ctx context.Context, address string) (v view, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerTime, fmt.Errorf("no answer in %s", answerTime))
	defer cancel()
	err = c.call(ctx, address, func(conn io.ReadWriter) (err error) {
		v, err = readView(conn)
		return err
	})
	return v, err
}

// members puts voters first and spares last. If a leader is given, a voter has to
// follow it to be healthy.
func (vs views) members(list []entry, leader string) (members cluster.Members) {
	for _, e := range slices.SortedStableFunc(slices.Values(list), func(a, b entry) int { return cmp.Compare(a.role, b.role) }) {
		host, _, _ := net.SplitHostPort(e.address)
		v, answers := vs[e.address]
		members = append(members, cluster.Member{
			ID: e.id, URL: e.address, Host: host, Learner: e.role != voter, Leader: leader != "" && e.address == leader,
			Healthy: answers && (leader == "" || e.role != voter || v.leader == leader),
		})
	}
	return members
}

func leads(m cluster.Member) bool { return m.Leader && m.Healthy }

// judge gives the list of the leader that most voters follow. Failing that, a member
// that answers at all is healthy, so that the others are the ones to repair. The
// verdict is settled unless waiting a moment could improve it.
func (vs views) judge() (members cluster.Members, settled bool, err error) {
	var known []entry
	for _, address := range slices.Sorted(maps.Keys(vs)) {
		v := vs[address]
		if members := vs.members(v.list, address); members.Quorate() && members.Find(leads) != nil {
			return members, members.Find(func(m cluster.Member) bool { _, answers := vs[m.URL]; return answers && !m.Healthy }) == nil, nil
		}
		// Spares and removed members are told of no changes.
		if len(known) == 0 || slices.ContainsFunc(v.list, func(e entry) bool { return e.address == address && e.role == voter }) {
			known = v.list
		}
	}
	switch members = vs.members(known, ""); {
	case len(members) == 0:
		return nil, true, errors.New("the dqlite members that answer have joined no cluster")
	case members.Quorate():
		return nil, false, fmt.Errorf("%w: most dqlite members answer, but they have no leader", cluster.ErrNotYet)
	}
	return members, true, nil
}

// Members implements datastore.Store. Stand-bys and spares are listed as learners.
func (c Cluster) Members(ctx context.Context) (cluster.Members, error) {
	for deadline := time.Now().Add(answerTime); ; time.Sleep(pause) {
		seen, err := c.survey(ctx)
		if err != nil {
			return nil, err
		}
		if members, settled, err := seen.judge(); settled || time.Now().After(deadline) {
			return members, err
		}
	}
}
