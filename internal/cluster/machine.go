package cluster

import (
	"net/netip"
	"time"

	"skein/internal/manifest"
)

// Phase is how far a machine has come. Only the planner changes it.
type Phase string

// The phases, in order.
const (
	Creating   Phase = "creating"   // the provider is making it
	Installing Phase = "installing" // it is checked, then gets its programs
	Connecting Phase = "connecting" // it enters the mesh, and its links are checked
	Joining    Phase = "joining"    // it becomes a node
	Ready      Phase = "ready"      // it has been a Ready node
	Deleting   Phase = "deleting"   // it is being deleted, or reset if borrowed
)

// Machine is the record of one machine. The planner fixes the first group of
// fields before anything is made; the second holds the results of steps.
type Machine struct {
	Name        string        `json:"name"`
	Pool        string        `json:"pool"`
	Role        manifest.Role `json:"role"`
	Provider    string        `json:"provider"`
	Offering    Offering      `json:"offering"`
	MeshAddress netip.Addr    `json:"meshAddress"`
	PodRange    netip.Prefix  `json:"podRange"`
	Phase       Phase         `json:"phase"`
	Since       time.Time     `json:"since"`

	Resource  Resource `json:"resource,omitzero"`
	Pins      Pins     `json:"pins,omitzero"`
	Facts     *Facts   `json:"facts,omitempty"`
	PublicKey string   `json:"publicKey,omitempty"`
}
