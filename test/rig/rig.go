//go:build machines

// Package rig boots real machines for tests and benchmarks, and handles the
// local machines of any skein home from outside.
//
// A rig has a network of its own, which every local cluster on this computer
// can reach and which has no route out. It needs root.
package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"skein/internal/cluster"
	"skein/internal/host"
	"skein/internal/manifest"
	"skein/internal/provider"
	"skein/internal/provider/local"
)

// Version is the Kubernetes version on prepared machines.
const Version = "1.34.3"

// Cache returns skein's cache: $SKEIN_CACHE, or else the user's.
func Cache() string {
	if dir := os.Getenv("SKEIN_CACHE"); dir != "" {
		return dir
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		dir = "/var/cache"
	}
	return filepath.Join(dir, "skein")
}

// Rig is a network with machines on it. It is safe for concurrent use.
type Rig struct {
	// Home is the folder of the machines, for Stop, Start and Exec.
	Home string
	// KeyFile is the private key that logs in to every machine, and PublicKey its
	// other half.
	KeyFile, PublicKey string

	id          string
	hostAddress string
	prepare     func() error
}

// New returns a rig that is removed when the test ends.
func New(t testing.TB) *Rig {
	t.Helper()
	r, err := Open(t.Context())
	must(t, err)
	t.Cleanup(func() {
		if err := r.Close(); err != nil {
			t.Errorf("remove the rig: %v", err)
		}
	})
	return r
}

// Open is New outside tests. The caller must call Close.
func Open(ctx context.Context) (*Rig, error) {
	home, err := os.MkdirTemp("/var/tmp", "skein-rig-") // /tmp is often small, or in memory.
	if err != nil {
		return nil, err
	}
	r := &Rig{Home: home, KeyFile: filepath.Join(home, "key"), id: "rig-" + strings.ToLower(rand.Text()[:12])}
	r.prepare = sync.OnceValue(func() error { return local.Prepare(context.WithoutCancel(ctx), Cache(), Version, io.Discard) })
	if err := r.open(ctx); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Rig) open(ctx context.Context) error {
	key, err := host.NewKey()
	if err != nil {
		return err
	}
	if r.PublicKey, err = host.PublicKey(key); err != nil {
		return err
	}
	if err := os.WriteFile(r.KeyFile, key, 0o600); err != nil {
		return err
	}
	p, err := r.provider(cluster.Release{})
	if err != nil {
		return err
	}
	if _, err := p.Catalog(ctx); err != nil {
		return err
	}
	network, err := p.Ensure(ctx, provider.Spec{Kind: cluster.SharedResource, Name: local.Network})
	r.hostAddress = network.Resource.Address
	return err
}

func (r *Rig) provider(release cluster.Release) (provider.Provider, error) {
	return local.Type.Open(provider.Config{
		Spec:      manifest.Provider{Name: "rig", Type: local.Type.Name},
		ClusterID: r.id, Release: release, Home: r.Home, Cache: Cache(),
	})
}

// Close removes the machines and their network.
func (r *Rig) Close() error {
	if err := Sweep(r.Home); err != nil {
		return err
	}
	return os.RemoveAll(r.Home)
}

// HostAddress returns this computer's address on the rig's network. Servers that
// listen there can be reached from every local machine.
func (r *Rig) HostAddress() string { return r.hostAddress }

// Bare boots a machine with nothing but systemd and sshd.
func (r *Rig) Bare(t testing.TB, name string) *Machine {
	t.Helper()
	m, err := r.BootBare(t.Context(), name)
	must(t, err)
	return m
}

// Prepared boots a machine with the cached bundle of Version installed.
func (r *Rig) Prepared(t testing.TB, name string) *Machine {
	t.Helper()
	m, err := r.BootPrepared(t.Context(), name)
	must(t, err)
	return m
}

// BootBare is Bare outside tests.
func (r *Rig) BootBare(ctx context.Context, name string) (*Machine, error) {
	return r.boot(ctx, name, cluster.Release{})
}

// BootPrepared is Prepared outside tests.
func (r *Rig) BootPrepared(ctx context.Context, name string) (*Machine, error) {
	if err := r.prepare(); err != nil {
		return nil, fmt.Errorf("prepare the image: %w", err)
	}
	return r.boot(ctx, name, cluster.Release{Version: Version, Source: manifest.SourceBundle})
}

func (r *Rig) boot(ctx context.Context, name string, release cluster.Release) (*Machine, error) {
	p, err := r.provider(release)
	if err != nil {
		return nil, err
	}
	made, err := p.Ensure(ctx, provider.Spec{Kind: cluster.MachineResource, Name: name, SSHKey: r.PublicKey})
	if err != nil {
		return nil, err
	}
	inside, err := Find(r.Home, name)
	if err != nil {
		return nil, err
	}
	access := made.Resource.Access
	access.ClusterKey, access.Key = false, manifest.Ref{File: r.KeyFile}
	return &Machine{Machine: inside, Address: access.Host, Access: access, KeyFile: r.KeyFile, HostKey: access.HostKey}, nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
