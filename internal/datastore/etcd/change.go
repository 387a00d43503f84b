package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"skein/internal/cluster"
)

// through makes one call on a member that matches and is in touch with a leader.
func (c Cluster) through(ctx context.Context, match func(*pb.Member) bool, work func(*grpc.ClientConn) error) error {
	members, err := c.firstList(ctx)
	if err != nil {
		return err
	}
	_, endpoint, err := c.list(ctx, clientURLs(slices.DeleteFunc(members, func(m *pb.Member) bool { return !match(m) })), true)
	if err != nil {
		return err
	}
	switch err := c.call(ctx, endpoint, work); {
	case errors.Is(err, rpctypes.ErrUnhealthy):
		return fmt.Errorf("%w: etcd wants its voters to have been in touch for five seconds", cluster.ErrNotYet)
	case errors.Is(err, rpctypes.ErrMemberLearnerNotReady):
		return fmt.Errorf("%w: the learner is catching up", cluster.ErrNotYet)
	default:
		return err
	}
}

func anyVoter(m *pb.Member) bool { return !m.IsLearner }

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

// AddLearner lists a member that has yet to start, and has no vote. One that is
// listed at that URL already counts as added.
func (c Cluster) AddLearner(ctx context.Context, peerURL string) error {
	err := c.through(ctx, anyVoter, func(conn *grpc.ClientConn) error {
		_, err := pb.NewClusterClient(conn).MemberAdd(ctx, &pb.MemberAddRequest{PeerURLs: []string{peerURL}, IsLearner: true})
		return err
	})
	// etcd makes the ID from the URL and the present second, so within one second the
	// ID clashes first: with the member's own, or with that of one just removed.
	if errors.Is(err, rpctypes.ErrMemberNotFound) {
		return fmt.Errorf("%w: a member at that URL has only just been removed", cluster.ErrNotYet)
	}
	return ignore(ignore(err, rpctypes.ErrMemberExist), rpctypes.ErrPeerURLExist)
}

// Promote gives a learner its vote. A voter counts as promoted.
func (c Cluster) Promote(ctx context.Context, learner cluster.Member) error {
	return ignore(c.through(ctx, anyVoter, func(conn *grpc.ClientConn) error {
		_, err := pb.NewClusterClient(conn).MemberPromote(ctx, &pb.MemberPromoteRequest{ID: learner.ID})
		return err
	}), rpctypes.ErrMemberNotLearner)
}

// MoveLeader implements datastore.Store. A member that no longer leads has nothing to move.
func (c Cluster) MoveLeader(ctx context.Context, leader, heir cluster.Member) error {
	return ignore(c.through(ctx, func(m *pb.Member) bool { return m.ID == leader.ID }, func(conn *grpc.ClientConn) error {
		// etcd asks once, and then waits for that very heir for as long as it is let.
		ctx, cancel := context.WithTimeout(ctx, 2*answerTime)
		defer cancel()
		_, err := pb.NewMaintenanceClient(conn).MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: heir.ID})
		return err
	}), rpctypes.ErrNotLeader)
}

// Remove implements datastore.Store.
func (c Cluster) Remove(ctx context.Context, member cluster.Member) error {
	return ignore(c.through(ctx, func(m *pb.Member) bool { return anyVoter(m) && m.ID != member.ID }, func(conn *grpc.ClientConn) error {
		_, err := pb.NewClusterClient(conn).MemberRemove(ctx, &pb.MemberRemoveRequest{ID: member.ID})
		return err
	}), rpctypes.ErrMemberNotFound)
}
