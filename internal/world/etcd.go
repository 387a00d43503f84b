package world

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"skein/internal/cluster"
	"skein/internal/credential"
	"skein/internal/datastore/etcd"
	"skein/internal/host"
	"skein/internal/kubeadm"
	"skein/internal/manifest"
	"skein/internal/pki"
	"skein/internal/reconcile"
)

// Etcd returns a handle on the cluster's etcd, which listens on the mesh alone. Each
// connection goes through whichever control machine makes it first, so that a member
// is not taken for dead merely because skein can't log in to its machine.
func (w *World) Etcd(s *reconcile.Scope) reconcile.Etcd {
	var c etcd.Cluster
	var gateways []cluster.Machine
	for _, m := range s.State.Machines {
		if m.IsControl() && m.Started && m.Phase != cluster.Deleting && m.Resource.Power != cluster.Stopped {
			gateways = append(gateways, m)
			c.Endpoints = append(c.Endpoints, "https://"+netip.AddrPortFrom(m.MeshAddress, cluster.EtcdClientPort).String())
		}
	}
	c.TLS = sync.OnceValues(func() (*tls.Config, error) { return pki.ClientConfig(s.Secrets.EtcdCA, 24*time.Hour, "skein") })
	c.Prepare = func(ctx context.Context) error {
		_, err := firstOf(ctx, gateways, func(ctx context.Context, m cluster.Machine) (*host.Conn, error) { return w.Dial(ctx, s, m) }, func(*host.Conn) {})
		return err
	}
	c.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		return firstOf(ctx, gateways, func(ctx context.Context, m cluster.Machine) (net.Conn, error) {
			conn, err := w.Dial(ctx, s, m)
			if err != nil {
				return nil, err
			}
			return conn.DialContext(ctx, "tcp", address)
		}, func(late net.Conn) { _ = late.Close() })
	}
	return c
}

// ReadDatastore returns an external datastore with its credentials, or nil for a stacked one.
func ReadDatastore(d manifest.Datastore, dir string) (*kubeadm.External, error) {
	if !d.External() {
		return nil, nil
	}
	external, errs := &kubeadm.External{Endpoints: d.Endpoints}, make([]error, 3)
	external.CA, errs[0] = credential.Read(dir, d.CA)
	external.Client.Cert, errs[1] = credential.Read(dir, d.Cert)
	external.Client.Key, errs[2] = credential.Read(dir, d.Key)
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("read the datastore's credentials: %w", err)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(external.CA) {
		return nil, cluster.NeedsUser(errors.New("datastore.ca holds no certificate"), "give one in PEM form")
	}
	if _, err := tls.X509KeyPair(external.Client.Cert, external.Client.Key); err != nil {
		return nil, cluster.NeedsUser(fmt.Errorf("datastore.cert and datastore.key are not a pair: %w", err), "give a certificate and its key, in PEM form")
	}
	return external, nil
}
