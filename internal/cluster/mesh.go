package cluster

import "net/netip"

// The ports on every machine.
const (
	MeshPort       = 51820 // WireGuard, over UDP
	APIPort        = 6443  // a control machine's own API server
	ProxyPort      = 7443  // the API proxy, on loopback
	EtcdClientPort = 2379
	EtcdPeerPort   = 2380
)

// ProxySlots is how many control machines an API proxy can hold.
const ProxySlots = 16

// Mesh is the one table from which every machine's network is configured.
type Mesh struct {
	// Generation rises whenever the rest changes.
	Generation int64     `json:"generation"`
	MTU        int       `json:"mtu"`
	Peers      []Peer    `json:"peers"`
	Backends   []Backend `json:"backends"`
}

// Peer is one machine in the mesh.
type Peer struct {
	Name        string       `json:"name"`
	Provider    string       `json:"provider"`
	PublicKey   string       `json:"publicKey"`
	Address     string       `json:"address"`
	BehindNAT   bool         `json:"behindNAT,omitempty"`
	MeshAddress netip.Addr   `json:"meshAddress"`
	PodRange    netip.Prefix `json:"podRange"`
}

// Backend is one API server behind the proxies.
type Backend struct {
	Slot        int        `json:"slot"`
	MeshAddress netip.Addr `json:"meshAddress"`
	// Draining means that it gets no new connections.
	Draining bool `json:"draining,omitempty"`
}

// Founder is one of the etcd members that start a cluster together.
type Founder struct {
	Name        string     `json:"name"`
	MeshAddress netip.Addr `json:"meshAddress"`
}
