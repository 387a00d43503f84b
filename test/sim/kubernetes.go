package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"skein/internal/cluster"
	"skein/internal/reconcile"
)

const (
	tokenLife    = 10 * time.Minute
	kubeletStart = 2 * time.Second
	// strangersLabel is on every Node, and is not skein's to remove.
	strangersLabel = "kubernetes.io/hostname"
)

var errNoAPI = errors.New("no API server is ready")

// kubernetes is what the API holds.
type kubernetes struct {
	bootstrapped bool
	// A Node's maps and slices are replaced, never changed: readings share them.
	nodes map[string]*cluster.Node
	// tokens hold when each expires.
	tokens map[string]time.Time
}

// kubelet is the one on a host.
type kubelet struct {
	node       string
	providerID string
	started    time.Time
	registered bool
}

func (s *sim) startKubelet(h *host, spec cluster.NodeSpec) {
	if h.kubelet == nil {
		h.kubelet = &kubelet{node: h.owner.machine, providerID: spec.ProviderID, started: s.now.Add(s.upTo(kubeletStart))}
	}
}

// serves reports whether the host has an API server that is ready.
func (s *sim) serves(h *host) bool {
	return h != nil && h.apiServer && !h.member.learner && s.healthy(h.member)
}

// node returns the Node of that name, made if need be.
func (k *kubernetes) node(name, providerID string) *cluster.Node {
	if k.nodes[name] == nil {
		k.nodes[name] = &cluster.Node{NodeSpec: cluster.NodeSpec{ProviderID: providerID, Labels: map[string]string{strangersLabel: name}}}
	}
	return k.nodes[name]
}

// runKubelets registers Nodes, once each, and sets which are Ready.
func (s *sim) runKubelets() {
	for _, node := range s.kubernetes.nodes {
		node.Ready = false
	}
	for _, h := range s.hosts {
		k := h.kubelet
		if k == nil || s.now.Before(k.started) || !s.reachesAPI(h) {
			continue
		}
		if !k.registered {
			s.kubernetes.node(k.node, k.providerID)
			k.registered = true
		}
		if node := s.kubernetes.nodes[k.node]; node != nil {
			node.Ready = true
		}
	}
}

// api implements reconcile.Kubernetes, through any control machine that answers.
type api struct {
	world
	scope *reconcile.Scope
}

func callAPI[T any](ctx context.Context, a api, e effect, apply func() (T, error)) (T, error) {
	e.flight, e.work = sshFlight, 100*time.Millisecond
	return ask(ctx, a.world, e, func() (none T, _ error) {
		if !slices.ContainsFunc(a.scope.State.Machines, a.isGateway) {
			return none, errNoAPI
		}
		return apply()
	})
}

func (a api) isGateway(m cluster.Machine) bool {
	if !m.Serving || m.Phase == cluster.Deleting || m.Resource.Power == cluster.Stopped {
		return false
	}
	h := a.host(m.Resource.ID)
	return a.reachable(h) && a.serves(h)
}

func (a api) write(ctx context.Context, what string, apply func() error) error {
	_, err := callAPI(ctx, a, effect{what: what, changes: true}, func() (struct{}, error) { return struct{}{}, apply() })
	return err
}

func (a api) Read(ctx context.Context) (cluster.Kubernetes, error) {
	return callAPI(ctx, a, effect{what: "read Kubernetes"}, func() (cluster.Kubernetes, error) {
		out := cluster.Kubernetes{Nodes: make(map[string]cluster.Node, len(a.kubernetes.nodes))}
		for name, node := range a.kubernetes.nodes {
			out.Nodes[name] = *node
			out.Usable = out.Usable || node.Ready && a.kubernetes.bootstrapped
		}
		return out, nil
	})
}

func (a api) EnsureNode(ctx context.Context, m cluster.Machine, spec cluster.NodeSpec) error {
	return a.write(ctx, "write the Node "+m.Name, func() error {
		node := a.kubernetes.node(m.Name, spec.ProviderID)
		if node.ProviderID != spec.ProviderID {
			return cluster.NeedsUser(fmt.Errorf("it belongs to %s", node.ProviderID), "delete that Node")
		}
		node.NodeSpec = node.With(spec)
		return nil
	})
}

func (a api) CreateToken(ctx context.Context, machine string) (string, error) {
	return callAPI(ctx, a, effect{what: "make a token for " + machine, changes: true}, func() (string, error) {
		token := fmt.Sprintf("%s-%08x", secret, a.rand.Uint32())
		a.kubernetes.tokens[token] = a.now.Add(tokenLife)
		return token, nil
	})
}

func (a api) DeleteToken(ctx context.Context, token string) error {
	return a.write(ctx, "delete a token", func() error {
		delete(a.kubernetes.tokens, token)
		return nil
	})
}
