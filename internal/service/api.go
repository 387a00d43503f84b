// Package service holds the operations that users ask for.
//
// Requests and results are plain data that survive JSON, so that every way in
// behaves alike. Operations that only read alter nothing, in the store or in
// the world.
package service

import (
	"context"
	"io"
	"time"

	"skein/internal/cluster"
	"skein/internal/host"
	"skein/internal/manifest"
)

// API is what the ways in can ask. An unknown cluster or machine gives an error
// that wraps cluster.ErrNotFound and suggests a near name.
type API interface {
	// Plan previews manifests.
	Plan(ctx context.Context, req PlanRequest) (Plan, error)
	// PlanDestroy previews the removal of a cluster.
	PlanDestroy(ctx context.Context, key cluster.Key) (ClusterPlan, error)
	// Apply saves a plan's request and returns once the cluster has settled or is
	// gone. It refuses a stale plan and one with refusals. If another process
	// holds the lease, it follows that one's progress. It calls watch from one
	// goroutine at a time.
	Apply(ctx context.Context, req ApplyRequest, watch func(Progress)) error
	// PlanRemoval previews taking one machine out. A name that neither the state,
	// Kubernetes nor etcd knows is an error.
	PlanRemoval(ctx context.Context, req RemovalRequest) (ClusterPlan, error)
	// Remove is Apply for a plan from PlanRemoval. It refills no pool, and fails if
	// anything of the machine is left. The result says how far it came, even then.
	Remove(ctx context.Context, req ApplyRequest, watch func(Progress)) (RemovalResult, error)
	// CancelRemoval takes back a removal that can still be undone, and undoes it.
	CancelRemoval(ctx context.Context, key cluster.Key, machine string, watch func(Progress)) error
	// AllowHost lets later applies use a host that was removed.
	AllowHost(ctx context.Context, key cluster.Key, host string) error
	// LoadImage puts a Docker or OCI archive on every node, now and later.
	LoadImage(ctx context.Context, key cluster.Key, name string, archive io.Reader, watch func(Progress)) error

	// List describes a project's clusters, or all if project is empty, from the
	// store alone.
	List(ctx context.Context, project string) ([]Summary, error)
	// Status describes a cluster, with a fresh look at its machines and nodes.
	Status(ctx context.Context, key cluster.Key) (Status, error)
	// Events returns, oldest first, the last limit events after a sequence number.
	// A limit of zero means all.
	Events(ctx context.Context, key cluster.Key, after int64, limit int) ([]cluster.Event, error)
	// Kubeconfig returns an administrator's kubeconfig for a healthy control node.
	Kubeconfig(ctx context.Context, key cluster.Key) ([]byte, error)
	// SSH runs a command, or a login shell, as root and returns its exit code.
	SSH(ctx context.Context, key cluster.Key, machine string, session host.Session) (int, error)
}

// Desired is one cluster of a manifest.
type Desired struct {
	Manifest manifest.Cluster `json:"manifest"`
	// Dir is the absolute folder that the manifest's paths are relative to.
	Dir string `json:"dir"`
}

// PlanRequest asks what applying some manifests would do.
type PlanRequest struct {
	Clusters []Desired `json:"clusters"`
	// Prune also destroys the stored clusters, of the projects that the manifests
	// name, that the manifests leave out.
	Prune bool `json:"prune,omitempty"`
}

// Plan is what would happen to each cluster.
type Plan struct {
	Clusters []ClusterPlan `json:"clusters"`
	// LeftOut are the clusters that Prune would have destroyed, had it been set.
	LeftOut []cluster.Key `json:"leftOut,omitempty"`
}

// ClusterPlan is a request and what it would change. It holds no secret.
type ClusterPlan struct {
	cluster.Key
	// Revision is that of the stored request which this one replaces, or zero.
	Revision int64           `json:"revision"`
	Request  cluster.Request `json:"request"`
	cluster.Preview
}

// ApplyRequest asks for a plan to be carried out.
type ApplyRequest struct {
	Plan ClusterPlan `json:"plan"`
	// Saved marks a plan from a file. It is made again first, and refused unless
	// it comes out the same.
	Saved bool `json:"saved,omitempty"`
	// TakeOver acts on machines although another copy of the state has changed
	// them since this one did.
	TakeOver bool `json:"takeOver,omitempty"`
}

// RemovalRequest asks for one machine to be taken out.
type RemovalRequest struct {
	cluster.Key
	Machine string `json:"machine"`
	Force   bool   `json:"force,omitempty"`
	Replace bool   `json:"replace,omitempty"`
}

// RemovalResult lists the stages of a removal that have ended.
type RemovalResult struct {
	Machine string               `json:"machine"`
	Stages  cluster.StageResults `json:"stages"`
}

// Progress is a cluster at one moment of an operation.
type Progress struct {
	Status Status `json:"status"`
	// Events are those since the last Progress.
	Events []cluster.Event `json:"events,omitempty"`
	// Following names the process that is doing the work, if it is another.
	Following string `json:"following,omitempty"`
}

// Summary is one line about a cluster.
type Summary struct {
	cluster.Key
	ID      string          `json:"id"`
	Version string          `json:"version"`
	Outcome cluster.Outcome `json:"outcome"`
	// Ready of Total machines are in the ready phase and not known to be unwell.
	Ready   int       `json:"ready"`
	Total   int       `json:"total"`
	Created time.Time `json:"created"`
}

// Status describes a cluster.
type Status struct {
	Summary
	// Holder names the process that runs the cluster's loop. If it is empty,
	// nothing is running and the waits are the last that were reported.
	Holder   string          `json:"holder,omitempty"`
	Machines []MachineStatus `json:"machines"`
	// Destroying means that the stored request is to destroy the cluster.
	Destroying bool `json:"destroying,omitempty"`
	// KeptOut are the hosts that were removed by name, and not let back.
	KeptOut []string        `json:"keptOut,omitempty"`
	Running []cluster.Doing `json:"running,omitempty"`
	Waits   []cluster.Wait  `json:"waits,omitempty"`
}

// MachineStatus describes a machine.
type MachineStatus struct {
	Name        string        `json:"name"`
	Pool        string        `json:"pool"`
	Role        manifest.Role `json:"role"`
	Provider    string        `json:"provider"`
	Zone        string        `json:"zone,omitempty"`
	Phase       cluster.Phase `json:"phase"`
	Since       time.Time     `json:"since"`
	Address     string        `json:"address"`
	MeshAddress string        `json:"meshAddress"`
	// Removal says why it is being removed, if it is.
	Removal string `json:"removal,omitempty"`
	// Member is "leader", "voter" or "learner" for a machine in etcd. Like Health, it
	// comes from a fresh look.
	Member string `json:"member,omitempty"`
	// MemberDown means that this member is not answering, whatever its Node says.
	MemberDown bool `json:"memberDown,omitempty"`
	// Health comes from a fresh look, and is empty in Progress: "healthy",
	// "not ready", "stopped", "missing", "no node" or "unknown".
	Health string `json:"health,omitempty"`
}
