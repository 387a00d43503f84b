//go:build machines && full

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"skein/internal/cluster"
	"skein/internal/pki"
	"skein/test/rig"
	"skein/test/servers"
)

func TestExternalDatastore(t *testing.T) {
	l, address := newLab(t), rig.New(t).HostAddress()
	ca, err := pki.NewCA("external")
	must(t, err)
	server, err := pki.Server(ca, pki.Year, "etcd", address)
	must(t, err)
	client, err := pki.Client(ca, pki.Year, "kubernetes")
	must(t, err)
	for name, data := range map[string][]byte{"ca.crt": ca.Cert, "server.crt": server.Cert, "server.key": server.Key, "client.crt": client.Cert, "client.key": client.Key} {
		must(t, os.WriteFile(filepath.Join(l.Home, name), data, 0o600))
	}
	endpoint := "https://" + address + ":2379"
	etcd := exec.Command(servers.Program(t, "etcd"), "--listen-client-urls", endpoint, "--advertise-client-urls", endpoint,
		"--listen-peer-urls", "http://127.0.0.1:0", "--client-cert-auth", "--trusted-ca-file=ca.crt", "--cert-file=server.crt", "--key-file=server.key")
	etcd.Dir = l.Home
	must(t, etcd.Start())
	t.Cleanup(func() {
		must(t, etcd.Process.Kill())
		_ = etcd.Wait() // it was killed
	})

	datastore := "datastore: {type: external, endpoints: [" + `"` + endpoint + `"` + "], ca: {file: ca.crt}, cert: {file: client.crt}, key: {file: client.key}}"
	l.write(t, datastore, controls(1))
	l.edit(t, "client.key", "server.key")
	contains(t, l.fails(t, apply...), "not a pair")
	l.write(t, datastore, controls(1))
	l.ok(t, apply...)
	l.writing(func(t *testing.T) {
		l.stages(t, 0, []string{"node", "replace", "demo", "control-1", "--yes", "--timeout=8m"},
			map[cluster.Stage]cluster.Verdict{"member": "skipped", "node": "done", "machine": "done"})
	})(t)
	l.settled(t, "control-2")
	same(t, "the static pods", []string{l.ssh(t, "control-2", "cd /etc/kubernetes/manifests; echo *")},
		[]string{"kube-apiserver.yaml kube-controller-manager.yaml kube-scheduler.yaml\n"})
	l.destroy(t)
}
