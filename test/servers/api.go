//go:build machines

package servers

import (
	"net"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"

	"skein/internal/kube"
	"skein/internal/pki"
	"skein/test/drive"
)

// API is a kube-apiserver with no controllers, scheduler or kubelets beside it.
type API struct {
	*kubernetes.Clientset
	*Process
	// Kubeconfig is an administrator's file, and Unprivileged that of a user with no rights.
	Host, Kubeconfig, Unprivileged string
}

// StartAPI starts a server that uses every member of an etcd, and waits until it is ready.
func StartAPI(t testing.TB, e *Etcd) *API {
	t.Helper()
	dir, ca, a := t.TempDir(), Must(pki.NewCA("kubernetes")), &API{Host: NewHost()}
	address, serving := freeAddresses(a.Host, 1)[0], Must(pki.Server(ca, time.Hour, "kube-apiserver", "kubernetes"))
	_, port, _ := net.SplitHostPort(address)
	key := write(t, dir, "server.key", serving.Key)
	a.Process = start(t, shared, Program(t, "kube-apiserver"), "--bind-address="+a.Host, "--secure-port="+port,
		"--advertise-address="+a.Host, "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
		"--tls-cert-file="+write(t, dir, "server.crt", serving.Cert), "--tls-private-key-file="+key,
		"--client-ca-file="+write(t, dir, "ca.crt", ca.Cert), "--authorization-mode=RBAC", "--disable-admission-plugins=ServiceAccount",
		"--service-account-issuer=https://kubernetes.invalid", "--service-account-key-file="+key, "--service-account-signing-key-file="+key,
		"--etcd-servers="+strings.Join(e.Store().Endpoints, ","), "--etcd-cafile="+e.CA, "--etcd-certfile="+e.Cert, "--etcd-keyfile="+e.Key)

	login := func(groups ...string) []byte {
		return Must(kube.Kubeconfig("test", "https://"+address, ca.Cert, Must(pki.Client(ca, time.Hour, "test", groups...))))
	}
	admin := login("system:masters")
	a.Kubeconfig, a.Unprivileged = write(t, dir, "admin.conf", admin), write(t, dir, "nobody.conf", login())
	config := Must(drive.Config(admin))
	a.Clientset = Must(kubernetes.NewForConfig(config))
	client := Must(kube.New(config))
	Await(t, "the API server", func() error { return client.Ready(t.Context()) })
	return a
}
