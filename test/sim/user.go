package sim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"skein/internal/cluster"
	"skein/internal/manifest"
	"skein/internal/plan"
	"skein/internal/reconcile"
)

const (
	clusterID = "simulated000"
	// maxMachines keeps runs quick.
	maxMachines = 7
)

var key = cluster.Key{Project: manifest.DefaultProject, Name: "sim"}

var network = manifest.Network{
	Mesh:     netip.MustParsePrefix("10.78.0.0/16"),
	Pods:     netip.MustParsePrefix("10.32.0.0/12"),
	Services: netip.MustParsePrefix("10.96.0.0/16"),
}

func newPool(name string, role manifest.Role, count int, providers ...string) manifest.Pool {
	return manifest.Pool{Name: name, Role: role, Count: &count, Providers: providers}
}

func (s *sim) anyProviders() []string {
	return pick(s, []string{cloudName}, []string{cloudName}, []string{rackName}, []string{cloudName, rackName})
}

// firstRequest is small, and fits in the rack.
func (s *sim) firstRequest() cluster.Request {
	r := cluster.Request{ID: clusterID, Release: cluster.Release{Version: "1.34.3", Source: manifest.SourceBundle}}
	r.Manifest.Metadata = manifest.Metadata{Project: key.Project, Name: key.Name}
	spec := &r.Manifest.Spec
	spec.Network = network
	spec.Providers = []manifest.Provider{{Name: cloudName, Type: "cloud"}, {Name: rackName, Type: "static"}}
	if s.Clean {
		spec.Pools = []manifest.Pool{newPool("control", manifest.RoleControl, 3, cloudName, rackName), newPool("web", manifest.RoleWorker, 1, cloudName)}
		r.Images = []cluster.Image{{Name: "app", Digest: "app-0"}}
		return r
	}
	spec.Pools = []manifest.Pool{newPool("control", manifest.RoleControl, pick(s, 1, 3), s.anyProviders()...)}
	if s.chance(0.8) {
		spec.Pools = append(spec.Pools, newPool("web", manifest.RoleWorker, 1, s.anyProviders()...))
	}
	return r
}

// edits change a request and say how. They may ask for what skein refuses.
var edits = []func(*sim, *cluster.Request) string{
	func(s *sim, r *cluster.Request) string { return resize(s.anyPool(r), +1) },
	func(s *sim, r *cluster.Request) string { return resize(s.anyPool(r), pick(s, +1, -1)) },
	func(s *sim, r *cluster.Request) string {
		pools := &r.Manifest.Spec.Pools
		*pools = append(*pools, newPool(fmt.Sprint("pool", s.revision), manifest.RoleWorker, 1, s.anyProviders()...))
		return "adds a pool"
	},
	func(s *sim, r *cluster.Request) string {
		pool := s.anyPool(r)
		pool.Labels = map[string]string{pick(s, userKeys...): fmt.Sprint(s.revision)}
		return "relabels " + pool.Name
	},
	func(s *sim, r *cluster.Request) string {
		pool := s.anyPool(r)
		pool.Taints = []manifest.Taint{{Key: pick(s, userKeys...), Value: fmt.Sprint(s.revision), Effect: "NoSchedule"}}
		return "taints " + pool.Name
	},
	func(s *sim, r *cluster.Request) string {
		r.Images = []cluster.Image{{Name: "app", Digest: fmt.Sprint("app-", s.revision)}}
		return "loads an image"
	},
	func(s *sim, r *cluster.Request) string {
		spec := &r.Manifest.Spec
		spec.Registries = append(spec.Registries, manifest.Registry{Name: fmt.Sprintf("registry%d.test", s.revision)})
		return "adds a registry"
	},
}

// userKeys are those of the user's labels and taints.
var userKeys = []string{"tier", "team"}

func (s *sim) anyPool(r *cluster.Request) *manifest.Pool {
	return &r.Manifest.Spec.Pools[s.rand.IntN(len(r.Manifest.Spec.Pools))]
}

// resize keeps a control pool's count odd, and above zero.
func resize(pool *manifest.Pool, by int) string {
	if pool.Role == manifest.RoleControl {
		*pool.Count = max(*pool.Count+2*by, 1)
	} else {
		*pool.Count = max(*pool.Count+by, 0)
	}
	return fmt.Sprintf("sets %s to %d", pool.Name, *pool.Count)
}

// edit makes one edit, and sometimes takes it back while skein is at it.
func (s *sim) edit() {
	var request cluster.Request
	before := s.request
	text, err := json.Marshal(before)
	must(errors.Join(err, json.Unmarshal(text, &request)))
	what := pick(s, edits...)(s, &request)
	if s.propose(request, what) && s.chance(0.4) {
		s.sleep(s.upTo(4 * time.Second))
		s.propose(before, "takes that back")
	}
}

// propose stores a request unless its plan is refused, and reports whether it did.
func (s *sim) propose(request cluster.Request, what string) bool {
	machines := 0
	for _, pool := range request.Manifest.Spec.Pools {
		machines += *pool.Count
	}
	if machines > maxMachines || !fitsRack(request) {
		return false
	}
	if refusals := s.preview(request).Refusals; len(refusals) > 0 {
		s.tracef("USER %s, which is refused: %s", what, strings.Join(refusals, "; "))
		return false
	}
	s.put(request, what)
	return true
}

// fitsRack reports whether the rack has a host for every machine that may take one.
func fitsRack(r cluster.Request) bool {
	hosts := 0
	for _, pool := range r.Manifest.Spec.Pools {
		if slices.Contains(pool.Providers, rackName) {
			hosts += *pool.Count
		}
	}
	return hosts <= rackSize
}

// preview is `skein plan`.
func (s *sim) preview(request cluster.Request) cluster.Preview {
	ctx := context.Background()
	record, err := s.store.Get(ctx, key)
	must(err)
	in := plan.Input{Now: s.Now(), Request: request, State: record.State}
	scope := &reconcile.Scope{Request: request, State: record.State}
	scope.Secrets, err = s.store.Secrets(ctx, key)
	must(err)
	s.advance()
	in.Inventory = reconcile.Observe(ctx, world{sim: s}, scope)
	return plan.Preview(in, &record.Request)
}

func (s *sim) put(request cluster.Request, what string) {
	s.tracef("USER %s", what)
	revision, err := s.store.PutRequest(context.Background(), key, request, s.revision)
	must(err)
	s.request, s.revision = request, revision
	s.keepRunning()
}

func (s *sim) destroy() {
	request := s.request
	request.Destroy = true
	s.put(request, "destroys the cluster")
}

// must is for errors that no fault explains.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
