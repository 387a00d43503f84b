// Package manifest reads, defaults and checks the documents that describe
// clusters.
//
// It does no I/O: callers hand it bytes. It reports every problem of a file at
// once, each with its line, and a Cluster that it returns without errors is
// complete: every default is filled in and every reference resolves.
package manifest

import (
	"encoding/json"
	"net/netip"
)

// The identity of a document, and the prefix of skein's labels and annotations.
const (
	APIVersion     = "skein.cluster/v1"
	Kind           = "Cluster"
	Prefix         = "skein.cluster/"
	DefaultProject = "default"
)

// Cluster is one document of a manifest.
type Cluster struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata"`
	Spec       Spec     `json:"spec"`
}

// Metadata names a cluster within its project.
type Metadata struct {
	Name        string            `json:"name"`
	Project     string            `json:"project,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Spec is what the cluster should be.
type Spec struct {
	Version         string     `json:"version"`
	Protect         bool       `json:"protect,omitempty"`
	Network         Network    `json:"network,omitzero"`
	Install         Install    `json:"install,omitzero"`
	Proxy           Proxy      `json:"proxy,omitzero"`
	ImageRepository string     `json:"imageRepository,omitempty"`
	Registries      []Registry `json:"registries,omitempty"`
	Providers       []Provider `json:"providers"`
	Pools           []Pool     `json:"pools"`
	Balancers       []Balancer `json:"balancers,omitempty"`
}

// PodRangeBits is the length of the pod range that each machine gets.
const PodRangeBits = 24

// Network holds the cluster's IPv4 ranges.
type Network struct {
	Mesh     netip.Prefix `json:"mesh,omitzero"`
	Pods     netip.Prefix `json:"pods,omitzero"`
	Services netip.Prefix `json:"services,omitzero"`
	// MTU overrides the mesh's MTU, which is otherwise derived from the underlay.
	MTU int `json:"mtu,omitempty"`
}

// Source says where machines get their programs and images.
type Source string

// The sources. Auto takes a cached bundle of the version if there is one.
const (
	SourceAuto     Source = "auto"
	SourceBundle   Source = "bundle"
	SourceOfficial Source = "official"
)

// Install says how programs reach the machines.
type Install struct {
	Source Source `json:"source,omitempty"`
	// Bundle is the path of a bundle to use instead of the cache's.
	Bundle string `json:"bundle,omitempty"`
	// KubernetesURL and GitHubURL name mirrors of the official download sites.
	KubernetesURL string `json:"kubernetesURL,omitempty"`
	GitHubURL     string `json:"githubURL,omitempty"`
	// CA is trusted, beside the host's own, for those mirrors.
	CA Ref `json:"ca,omitzero"`
}

// Proxy is the HTTP proxy through which machines download.
type Proxy struct {
	HTTP     string   `json:"http,omitempty"`
	HTTPS    string   `json:"https,omitempty"`
	NoProxy  []string `json:"noProxy,omitempty"`
	Username Ref      `json:"username,omitzero"`
	Password Ref      `json:"password,omitzero"`
}

// Registry says how machines reach one image registry. The CA and the
// credentials are for its mirrors if it has any, else for the registry itself.
type Registry struct {
	Name     string   `json:"name"`
	Mirrors  []string `json:"mirrors,omitempty"`
	CA       Ref      `json:"ca,omitzero"`
	Username Ref      `json:"username,omitzero"`
	Password Ref      `json:"password,omitzero"`
}

// Ref points at a secret without holding it. Exactly one field is set.
type Ref struct {
	Env  string `json:"env,omitempty"`
	File string `json:"file,omitempty"`
}

// Provider is one source of machines.
type Provider struct {
	Name        string         `json:"name"`
	Type        string         `json:"type"`
	Region      string         `json:"region,omitempty"`
	Zones       []string       `json:"zones,omitempty"`
	Credentials map[string]Ref `json:"credentials,omitempty"`
	// Settings is the defaulted JSON object of the fields that the provider's
	// type declares. In a manifest, and in JSON, they stand beside the others.
	Settings json.RawMessage `json:"-"`
}

// Role is what a pool's machines do.
type Role string

// The roles.
const (
	RoleControl  Role = "control"
	RoleWorker   Role = "worker"
	RoleBalancer Role = "balancer"
)

// Pool is a set of like machines.
type Pool struct {
	Name      string   `json:"name"`
	Role      Role     `json:"role"`
	Providers []string `json:"providers"`
	// Exactly one of Count and Autoscale is set.
	Count       *int              `json:"count,omitempty"`
	Autoscale   *Autoscale        `json:"autoscale,omitempty"`
	MachineType string            `json:"machineType,omitempty"`
	CPU         int               `json:"cpu,omitempty"`
	Memory      Size              `json:"memory,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Taints      []Taint           `json:"taints,omitempty"`
}

// Min is the fewest machines that the pool may have.
func (p Pool) Min() int {
	switch {
	case p.Count != nil:
		return *p.Count
	case p.Autoscale != nil:
		return p.Autoscale.Min
	}
	return 0
}

// Max is the most machines that the pool may have.
func (p Pool) Max() int {
	if p.Autoscale != nil {
		return p.Autoscale.Max
	}
	return p.Min()
}

// Size is an amount of memory as it was typed, such as 4Gi.
type Size string

// Autoscale bounds a pool's size.
type Autoscale struct {
	Min int `json:"min"`
	Max int `json:"max"`
}

// Taint is a Kubernetes taint on every node of a pool.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

// Balancer is one listener on the machines of a balancer pool.
type Balancer struct {
	Name        string   `json:"name"`
	Pool        string   `json:"pool"`
	API         bool     `json:"api,omitempty"`
	Port        int      `json:"port,omitempty"`
	TargetPort  int      `json:"targetPort,omitempty"`
	TargetPools []string `json:"targetPools,omitempty"`
}
