// Package datastore changes the membership of a cluster's datastore.
//
// Every change follows a look of its own at the member list and each member's
// health, and none that has begun is cut short by its caller's context.
package datastore

import (
	"context"
	"fmt"
	"time"

	"skein/internal/cluster"
)

// Store is a replicated datastore. A change that it would accept a little later
// fails with cluster.ErrNotYet.
type Store interface {
	// Members lists the members with their health. Without a quorum it gives the
	// list as some member last knew it.
	Members(ctx context.Context) (cluster.Members, error)
	// MoveLeader returns once the heir leads.
	MoveLeader(ctx context.Context, leader, heir cluster.Member) error
	// Remove acts through the other members. One that is gone counts as removed.
	Remove(ctx context.Context, member cluster.Member) error
}

// changeTime bounds a change that can't be cancelled.
const changeTime = 20 * time.Second

// Change runs a change of membership to its end, unless ctx has ended already.
func Change(ctx context.Context, change func(context.Context) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), changeTime)
	defer cancel()
	return change(ctx)
}

// Remove removes a member unless that would cost the quorum, which gives
// cluster.ErrQuorum. It calls mayAct between its last look and the change.
func Remove(ctx context.Context, store Store, id uint64, mayAct func(context.Context) error) (absent bool, err error) {
	members, err := store.Members(ctx)
	if err != nil {
		return false, err
	}
	member := members.ByID(id)
	if member == nil {
		return true, members.CheckQuorum()
	}
	if err := members.CheckRemoval(id); err != nil {
		return false, err
	}
	if err := mayAct(ctx); err != nil {
		return false, err
	}
	if err := Change(ctx, func(ctx context.Context) error { return store.Remove(ctx, *member) }); err != nil {
		return false, fmt.Errorf("remove %s: %w", member, err)
	}
	return false, nil
}
