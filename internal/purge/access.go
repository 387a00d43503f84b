package purge

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"skein/internal/datastore"
	"skein/internal/datastore/dqlite"
	"skein/internal/datastore/etcd"
	"skein/internal/kube"
)

// Access is what the user says about reaching a cluster. It names at most one datastore.
type Access struct {
	Kubeconfig, Context string

	EtcdEndpoints             []string
	EtcdCA, EtcdCert, EtcdKey string

	DqliteDir       string
	DqliteAddresses []string
}

// Open reads the files that a names, and no others. It connects to nothing.
func Open(a Access) (c Cluster, err error) {
	if c.API, c.APIHost, err = a.openAPI(); err != nil {
		return c, fmt.Errorf("read the kubeconfig: %w", err)
	}
	switch {
	case len(a.EtcdEndpoints) > 0:
		c.Store, err = a.openEtcd()
	case a.DqliteDir != "" || len(a.DqliteAddresses) > 0:
		c.Store, err = a.openDqlite()
	}
	return c, err
}

func (a Access) openAPI() (api Kubernetes, host string, err error) {
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: a.Kubeconfig}).Load()
	if err != nil {
		return nil, "", err
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, a.Context, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", fmt.Errorf("%s selects no cluster; choose one of its contexts with --context", a.Kubeconfig)
	} else if err != nil {
		return nil, "", err
	}
	host, _ = splitAddress(config.Host)
	api, err = kube.New(config)
	return api, host, err
}

func (a Access) openEtcd() (datastore.Store, error) {
	var store etcd.Cluster
	secure := a.EtcdCA != "" || a.EtcdCert != ""
	for _, endpoint := range a.EtcdEndpoints {
		if !strings.Contains(endpoint, "://") {
			endpoint = "https://" + endpoint
		}
		switch u, err := url.Parse(endpoint); {
		case err != nil || u.Hostname() == "" || u.Port() == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https":
			return nil, errors.New("each of --etcd-endpoints must be like https://10.0.0.2:2379 or https://[fd00::2]:2379")
		case secure && u.Scheme == "http":
			return nil, fmt.Errorf("%s has no TLS, but certificates are given; write https", endpoint)
		}
		store.Endpoints = append(store.Endpoints, endpoint)
	}
	if !secure {
		return store, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if a.EtcdCA != "" {
		ca, err := os.ReadFile(a.EtcdCA)
		if err != nil {
			return nil, fmt.Errorf("read --etcd-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(ca) {
			return nil, fmt.Errorf("read --etcd-ca: %s holds no certificate in PEM form", a.EtcdCA)
		}
	}
	if a.EtcdCert != "" {
		pair, err := tls.LoadX509KeyPair(a.EtcdCert, a.EtcdKey)
		if err != nil {
			return nil, fmt.Errorf("read --etcd-cert and --etcd-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	store.TLS = func() (*tls.Config, error) { return config, nil }
	return store, nil
}

func (a Access) openDqlite() (datastore.Store, error) {
	for _, address := range a.DqliteAddresses {
		if host, port, err := net.SplitHostPort(address); err != nil || host == "" || port == "" {
			return nil, fmt.Errorf("--dqlite-address must be like 10.0.0.2:9000 or [fd00::2]:9000, not %q", address)
		}
	}
	if a.DqliteDir == "" {
		return dqlite.Cluster{Addresses: a.DqliteAddresses}, nil
	}
	return dqlite.Open(a.DqliteDir, a.DqliteAddresses)
}
