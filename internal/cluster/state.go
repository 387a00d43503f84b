package cluster

import "time"

// State is skein's progress on a cluster. Only the lease's holder writes it.
type State struct {
	Machines []Machine `json:"machines,omitempty"`
	Report   Report    `json:"report,omitzero"`
}

// Secrets are a cluster's keys. They are made once, and stored encrypted.
type Secrets struct {
	// SSHKey is a private key in OpenSSH's PEM form.
	SSHKey []byte `json:"sshKey"`
	// The certificate authorities of the API, the front proxy and etcd.
	CA           KeyPair `json:"ca"`
	FrontProxyCA KeyPair `json:"frontProxyCA"`
	EtcdCA       KeyPair `json:"etcdCA"`
	// ServiceAccountKey signs service account tokens. It is in PEM form.
	ServiceAccountKey []byte `json:"serviceAccountKey"`
	// EncryptionKey encrypts Kubernetes Secrets in etcd.
	EncryptionKey []byte `json:"encryptionKey"`
}

// KeyPair is a certificate and its private key, both in PEM form.
type KeyPair struct {
	Cert []byte `json:"cert"`
	Key  []byte `json:"key"`
}

// Outcome is how a cluster stands against its request.
type Outcome string

// The outcomes.
const (
	Working   Outcome = "working"
	Settled   Outcome = "settled"
	Blocked   Outcome = "blocked" // nothing more can happen until the user acts
	Destroyed Outcome = "destroyed"
)

// Report is what the loop last said of itself.
type Report struct {
	// Revision is that of the request which it was working on.
	Revision int64   `json:"revision"`
	Outcome  Outcome `json:"outcome"`
	Running  []Doing `json:"running,omitempty"`
	Waits    []Wait  `json:"waits,omitempty"`
}

// Doing is a step under way.
type Doing struct {
	// Subject is a machine's name, or empty for the cluster as a whole.
	Subject string `json:"subject,omitempty"`
	// What is a verb phrase, such as "install Kubernetes".
	What  string    `json:"what"`
	Since time.Time `json:"since"`
}

// Wait is something that can't happen yet, and why.
type Wait struct {
	// Subject is a machine's name, or empty for the cluster as a whole.
	Subject string `json:"subject,omitempty"`
	// Reason reads alone, as in "waiting for the control plane". If the wait is
	// stuck, it says what failed and what to do.
	Reason string `json:"reason"`
	// Stuck means that the user has to act.
	Stuck bool      `json:"stuck,omitempty"`
	Since time.Time `json:"since"`
}
