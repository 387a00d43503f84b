package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"skein/internal/cluster"
	"skein/internal/manifest"
)

// shortfall is a pool that could not be filled.
type shortfall struct {
	pool string
	// provider is set if its catalog is unknown, and err if reading it failed.
	provider string
	err      error
}

// fillPools adds records for the machines that pools lack.
func (r *round) fillPools() []shortfall {
	have := make(map[string][]*cluster.Machine)
	for m := range r.machines() {
		have[m.Pool] = append(have[m.Pool], m)
	}
	// Pools with the least choice pick first, so that others leave them their hosts.
	pools := slices.Clone(r.spec.Pools)
	slices.SortStableFunc(pools, func(a, b manifest.Pool) int { return cmp.Compare(len(a.Providers), len(b.Providers)) })

	var short []shortfall
	addresses := sync.OnceValue(func() *allocator { return newAllocator(r.spec.Network, r.State.Machines) })
	for _, pool := range pools {
		missing := pool.Min() - len(have[pool.Name])
		if missing <= 0 {
			continue
		}
		if s := r.grow(pool, missing, have[pool.Name], addresses()); s != nil {
			short = append(short, *s)
		}
	}
	return short
}

func (r *round) grow(pool manifest.Pool, missing int, have []*cluster.Machine, addresses *allocator) *shortfall {
	for _, provider := range pool.Providers {
		if catalog := r.Inventory.Catalogs[provider]; !catalog.OK() {
			return &shortfall{pool: pool.Name, provider: provider, err: catalog.Err}
		}
	}
	choices := r.choicesFor(pool, have)
	for range missing {
		choice, ok := choices.take()
		if !ok {
			return &shortfall{pool: pool.Name, err: r.noRoom(pool)}
		}
		m := cluster.Machine{
			Name: choice.offering.Name, Pool: pool.Name, Role: pool.Role,
			Provider: choice.provider, Offering: choice.offering, Phase: cluster.Creating, Since: r.Now,
		}
		if err := addresses.assign(&m); err != nil {
			return &shortfall{pool: pool.Name, err: err}
		}
		if !m.Offering.Host {
			m.Name = r.nextName(pool.Name)
		}
		r.useProvider(m.Provider, m.Offering.Host)
		r.byName[m.Name] = len(r.State.Machines)
		r.State.Machines = append(r.State.Machines, m)
	}
	return nil
}

func (r *round) noRoom(pool manifest.Pool) error {
	return cluster.NeedsUser(fmt.Errorf("%s has no free host or offering that fits", strings.Join(pool.Providers, " or ")),
		"add a host, or lower the pool's count or size")
}

func (r *round) shortOf(s shortfall) {
	if s.provider != "" {
		r.awaitReading("", "the catalog of "+s.provider, s.err, "check the provider's settings")
		return
	}
	r.stuck("", "pool "+s.pool, "pool %s is short of machines: %v", s.pool, s.err)
}

func (r *round) nextName(pool string) string {
	if r.State.Serials == nil {
		r.State.Serials = make(map[string]int)
	}
	for {
		r.State.Serials[pool]++
		if name := pool + "-" + strconv.Itoa(r.State.Serials[pool]); r.machine(name) == nil && r.hosts()[name] == nil {
			return name
		}
	}
}

// offeredHost is one of the user's own hosts in a provider's catalog.
type offeredHost struct{ provider, pool string }

// hosts returns the hosts of the catalogs that are known, by name.
func (r *round) hosts() map[string]*offeredHost {
	if r.offered == nil {
		r.offered = make(map[string]*offeredHost)
		for provider, catalog := range r.Inventory.Catalogs {
			for _, o := range catalog.Value.Offerings {
				if o.Host {
					r.offered[o.Name] = &offeredHost{provider, o.Pool}
				}
			}
		}
	}
	return r.offered
}

// planned reports whether this state ever gave a machine that name.
func (r *round) planned(name string) bool {
	i := strings.LastIndexByte(name, '-')
	n, err := strconv.Atoi(name[i+1:])
	return i > 0 && err == nil && n >= 1 && n <= r.State.Serials[name[:i]]
}
