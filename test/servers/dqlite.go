//go:build machines

package servers

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"skein/internal/cluster"
	"skein/internal/datastore/dqlite"
	"skein/internal/pki"
)

// Dqlite is a cluster of dqlite-demo servers. Left to itself it has one voter until
// a third member joins, and then three.
type Dqlite struct {
	Members []*DqliteMember
	Store   dqlite.Cluster
	// Dir is the first member's folder.
	Dir string

	t       testing.TB
	network network
}

// DqliteMember is one server.
type DqliteMember struct {
	*Process
	Host, Address string
}

// StartDqlite founds a cluster without TLS, with a member on each host.
func StartDqlite(t testing.TB, hosts ...string) *Dqlite {
	t.Helper()
	d := &Dqlite{t: t, network: shared, Dir: t.TempDir()}
	d.found(hosts, func(string) {})
	return d
}

// StartSecureDqlite founds a cluster whose members answer only through TLS, with the
// certificate in Dir. The demo has no TLS, so the members talk on a network of their
// own, and a proxy stands at the address of each.
func StartSecureDqlite(t testing.TB, hosts ...string) *Dqlite {
	t.Helper()
	d := &Dqlite{t: t, network: isolated(t), Dir: t.TempDir()}
	pair, roots := Must(pki.NewCA("k8s")), x509.NewCertPool()
	roots.AppendCertsFromPEM(pair.Cert)
	config := &tls.Config{
		Certificates: []tls.Certificate{Must(tls.LoadX509KeyPair(write(t, d.Dir, "cluster.crt", pair.Cert), write(t, d.Dir, "cluster.key", pair.Key)))},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: roots, RootCAs: roots, ServerName: "k8s",
	}
	d.Store.TLS = config
	d.found(hosts, func(address string) { proxyTLS(t, address, config, d.network) })
	return d
}

func (d *Dqlite) found(hosts []string, expose func(address string)) {
	d.t.Helper()
	program, err := exec.LookPath("dqlite-demo")
	if err != nil {
		d.t.Fatalf("%v; run `make bundle`, or install go-dqlite", err)
	}
	for i, host := range hosts {
		addresses, dir := freeAddresses(host, 2), d.Dir
		args := []string{program, "--db=" + addresses[0], "--api=" + addresses[1]}
		if i > 0 {
			args, dir = append(args, "--join="+d.Members[0].Address), d.t.TempDir()
		}
		expose(addresses[0])
		d.Members = append(d.Members, &DqliteMember{start(d.t, d.network, append(args, "--dir="+dir)...), host, addresses[0]})
		d.Store.Addresses = append(d.Store.Addresses, addresses[0])
		AwaitHealthy(d.t, d.Store, i+1)
	}
	if len(hosts) >= 3 {
		d.awaitThreeVoters()
	}
	// The demo keeps its files in a folder named after its address.
	write(d.t, d.Dir, "cluster.yaml", Must(os.ReadFile(filepath.Join(d.Dir, d.Members[0].Address, "cluster.yaml"))))
}

// awaitThreeVoters promotes what the demo would come to promote in half a minute.
func (d *Dqlite) awaitThreeVoters() {
	Await(d.t, "three voters", func() error {
		members, err := d.Store.Members(d.t.Context())
		if err != nil || !members[2].Learner {
			return err
		}
		return errors.Join(d.Store.Promote(d.t.Context(), *members.Find(func(m cluster.Member) bool { return m.Learner })), errors.New(Describe(members)))
	})
}

// Server returns a member's server.
func (d *Dqlite) Server(m *cluster.Member) *DqliteMember {
	return d.Members[slices.IndexFunc(d.Members, func(s *DqliteMember) bool { return s.Address == m.URL })]
}

// Listing returns what dqlite's own shell says of the members, asked of one of them.
func (d *Dqlite) Listing(through *DqliteMember) string {
	d.t.Helper()
	var out []byte
	Check(d.t, d.network(func() (err error) {
		out, err = exec.CommandContext(d.t.Context(), "dqlite", "--servers="+through.Address, "demo", ".cluster").Output()
		return err
	}))
	return string(out)
}
