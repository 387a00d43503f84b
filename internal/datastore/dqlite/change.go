package dqlite

import (
	"context"
	"fmt"
	"io"
	"time"

	"skein/internal/cluster"
)

// current returns the members and their leader, which takes a quorum.
func (c Cluster) current(ctx context.Context) (cluster.Members, *cluster.Member, error) {
	members, err := c.Members(ctx)
	if err != nil {
		return nil, nil, err
	}
	return members, members.Find(leads), members.CheckQuorum()
}

// tell makes a request that only the leader accepts.
func (c Cluster) tell(ctx context.Context, leader *cluster.Member, q request, args ...uint64) error {
	return c.call(ctx, leader.URL, func(conn io.ReadWriter) error {
		_, err := exchange(conn, q, args...)
		return err
	})
}

// StandIn returns the member that should get a vote before another is removed, or
// nil. One is due if a voter would leave an even number of them, or none, so there
// is none after its promotion. It prefers a stand-by to a spare.
func (Cluster) StandIn(members cluster.Members, id uint64) *cluster.Member {
	voters := 0
	for _, m := range members {
		if !m.Learner {
			voters++
		}
	}
	if leaver := members.ByID(id); leaver == nil || leaver.Learner || voters%2 == 0 {
		return nil
	}
	return members.Find(func(m cluster.Member) bool { return m.Learner && m.Healthy })
}

// Promote gives a stand-by or a spare its vote, once it has caught up. A voter
// counts as promoted.
func (c Cluster) Promote(ctx context.Context, member cluster.Member) error {
	members, leader, err := c.current(ctx)
	if err != nil {
		return err
	}
	if m := members.ByID(member.ID); m != nil && !m.Learner {
		return nil
	}
	if err := members.CheckPromotion(member.ID); err != nil {
		return err
	}
	return c.tell(ctx, leader, askAssign, member.ID, voter)
}

// MoveLeader implements datastore.Store. A member that no longer leads has nothing to move.
func (c Cluster) MoveLeader(ctx context.Context, from, heir cluster.Member) error {
	_, leader, err := c.current(ctx)
	if err != nil || leader.ID != from.ID {
		return err
	}
	if err := c.tell(ctx, leader, askHandOff, heir.ID); err != nil {
		return err
	}
	// The reply says only that the leader has stepped down.
	for deadline := time.Now().Add(answerTime); time.Now().Before(deadline); time.Sleep(pause) {
		if v, err := c.ask(ctx, heir.URL); err != nil || v.leader == heir.URL {
			return err
		}
	}
	return fmt.Errorf("%w: %s has not been elected", cluster.ErrNotYet, heir)
}

// Remove implements datastore.Store. A leader hands over first, and if it is the
// only voter, another member is promoted for that.
func (c Cluster) Remove(ctx context.Context, member cluster.Member) error {
	members, leader, err := c.current(ctx)
	if err != nil || members.ByID(member.ID) == nil {
		return err
	}
	if leader.ID == member.ID {
		heir := members.Heir(member.ID, nil)
		if heir == nil {
			if heir = c.StandIn(members, member.ID); heir == nil {
				return members.CheckRemoval(member.ID)
			}
			if err := c.Promote(ctx, *heir); err != nil {
				return err
			}
		}
		if err := c.MoveLeader(ctx, *leader, *heir); err != nil {
			return err
		}
		leader = heir
	}
	return c.tell(ctx, leader, askRemove, member.ID)
}
