package service

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"skein/internal/bundle"
	"skein/internal/cluster"
	"skein/internal/manifest"
	"skein/internal/plan"
	"skein/internal/reconcile"
	"skein/internal/state"
)

// Plan implements API.
func (s *Service) Plan(ctx context.Context, req PlanRequest) (Plan, error) {
	out := Plan{Clusters: make([]ClusterPlan, len(req.Clusters))}
	named, projects := make(map[cluster.Key]bool), make(map[string]bool)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, desired := range req.Clusters {
		key := cluster.KeyOf(desired.Manifest)
		named[key], projects[key.Project] = true, true
		group.Go(func() (err error) {
			out.Clusters[i], err = s.planCluster(groupCtx, desired)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Plan{}, err
	}

	stored, err := s.store.List(ctx, "")
	if err != nil {
		return Plan{}, err
	}
	for _, record := range stored {
		switch {
		case named[record.Key] || !projects[record.Key.Project]:
		case req.Prune:
			out.Clusters = append(out.Clusters, planDestroy(record))
		default:
			out.LeftOut = append(out.LeftOut, record.Key)
		}
	}
	return out, nil
}

func (s *Service) planCluster(ctx context.Context, desired Desired) (ClusterPlan, error) {
	record, err := s.lookUp(ctx, cluster.KeyOf(desired.Manifest))
	if err != nil {
		return ClusterPlan{}, err
	}
	request := record.Request
	if record.Revision == 0 {
		request.ID = strings.ToLower(rand.Text()[:12])
	}
	if request.Release, err = s.release(record, desired); err != nil {
		return ClusterPlan{}, err
	}
	request.Manifest, request.Dir, request.Destroy = desired.Manifest, desired.Dir, false
	return s.preview(ctx, record, request)
}

// lookUp returns a record with revision zero for a cluster that is not stored.
func (s *Service) lookUp(ctx context.Context, key cluster.Key) (state.Record, error) {
	record, err := s.store.Get(ctx, key)
	if errors.Is(err, cluster.ErrNotFound) {
		return state.Record{Key: key}, nil
	}
	return record, err
}

// release resolves the manifest's version and source. Once a machine has been
// installed, what the manifest leaves open stays as it was.
func (s *Service) release(record state.Record, desired Desired) (cluster.Release, error) {
	spec, pinned := desired.Manifest.Spec, record.Request.Release
	if slices.ContainsFunc(record.State.Machines, func(m cluster.Machine) bool { return m.Facts != nil }) {
		was := record.Request.Manifest.Spec
		if strings.HasPrefix(pinned.Version, spec.Version+".") {
			spec.Version = pinned.Version
		}
		if spec.Install.Source == manifest.SourceAuto && spec.Version == pinned.Version {
			spec.Install.Source = pinned.Source
		}
		// An emptied cache must not stop a plan that needs nothing from it.
		if spec.Version == pinned.Version && spec.Install.Source == pinned.Source && spec.Install.Bundle == "" &&
			was.Install.Bundle == "" && spec.ImageRepository == was.ImageRepository {
			return pinned, nil
		}
	}
	return bundle.Resolve(s.cache, desired.Dir, spec)
}

func (s *Service) preview(ctx context.Context, record state.Record, request cluster.Request) (ClusterPlan, error) {
	in := plan.Input{Request: request, State: record.State}
	scope := &reconcile.Scope{Request: request, State: record.State}
	var stored *cluster.Request
	if record.Revision != 0 {
		var err error
		if scope.Secrets, err = s.store.Secrets(ctx, record.Key); err != nil {
			return ClusterPlan{}, err
		}
		stored = &record.Request
	}
	in.Inventory, in.Now = reconcile.Observe(ctx, s.world, scope), time.Now()
	if ctx.Err() != nil {
		return ClusterPlan{}, context.Cause(ctx)
	}
	return ClusterPlan{Key: record.Key, Revision: record.Revision, Request: request, Preview: plan.Preview(in, stored)}, nil
}

// PlanDestroy implements API.
func (s *Service) PlanDestroy(ctx context.Context, key cluster.Key) (ClusterPlan, error) {
	record, err := s.get(ctx, key)
	if err != nil {
		return ClusterPlan{}, err
	}
	return planDestroy(record), nil
}

// planDestroy reads nothing: a broken cluster is the likeliest to be destroyed.
func planDestroy(record state.Record) ClusterPlan {
	request := record.Request
	request.Destroy = true
	preview := plan.Preview(plan.Input{Now: time.Now(), Request: request, State: record.State}, &record.Request)
	return ClusterPlan{Key: record.Key, Revision: record.Revision, Request: request, Preview: preview}
}
