package sim

import (
	"context"
	"errors"

	"skein/internal/cluster"
	"skein/internal/provider"
)

const (
	rackName = "rack"
	rackSize = 4
)

// rack implements provider.Provider for the user's own hosts. It only lends them.
type rack struct{ world }

func (h *host) describe() cluster.Resource {
	return cluster.Resource{
		Kind: cluster.MachineResource, Name: h.id, ID: h.id, Power: cluster.Running,
		ProviderID: "static://" + h.id, Address: h.id + ".test",
	}
}

func (r rack) Catalog(ctx context.Context) (cluster.Catalog, error) {
	return ask(ctx, r.world, effect{what: "read the rack's catalog"}, func() (catalog cluster.Catalog, _ error) {
		for _, h := range r.hosts[:rackSize] {
			catalog.Offerings = append(catalog.Offerings, cluster.Offering{Name: h.id, Host: true, Free: true})
		}
		return catalog, nil
	})
}

func (r rack) List(ctx context.Context) ([]cluster.Resource, error) {
	return ask(ctx, r.world, effect{what: "list the rack"}, func() (list []cluster.Resource, _ error) {
		for _, h := range r.hosts[:rackSize] {
			list = append(list, h.describe())
		}
		return list, nil
	})
}

func (r rack) Ensure(ctx context.Context, spec provider.Spec) (provider.Progress, error) {
	return ask(ctx, r.world, effect{what: "borrow " + spec.Name, changes: true}, func() (provider.Progress, error) {
		h := r.host(spec.Name)
		if h == nil {
			return provider.Progress{}, cluster.NeedsUser(cluster.ErrNotFound, "put the host back in the manifest")
		}
		return provider.Progress{Resource: h.describe()}, nil
	})
}

func (rack) Restart(context.Context, cluster.Resource) error {
	return cluster.NeedsUser(errors.New("a static host has no power switch"), "restart it yourself")
}

func (rack) Delete(context.Context, cluster.Resource) (provider.Progress, error) {
	return provider.Progress{}, nil
}
