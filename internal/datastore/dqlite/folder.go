package dqlite

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"
)

// Open reads a member's folder: TLS from cluster.crt and cluster.key, and unless
// addresses are given, those in cluster.yaml.
func Open(dir string, addresses []string) (Cluster, error) {
	config, err := readTLS(filepath.Join(dir, "cluster.crt"), filepath.Join(dir, "cluster.key"))
	if err == nil && len(addresses) == 0 {
		addresses, err = readAddresses(filepath.Join(dir, "cluster.yaml"))
	}
	return Cluster{Addresses: addresses, TLS: config}, err
}

// readTLS loads the one certificate that all members have. It is also their only
// authority, and its first DNS name is the name of each.
func readTLS(certFile, keyFile string) (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("read dqlite's certificate and key: %w", err)
	}
	if len(pair.Leaf.DNSNames) == 0 {
		return nil, fmt.Errorf("%s has no DNS name to know the members by", certFile)
	}
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, ServerName: pair.Leaf.DNSNames[0], MinVersion: tls.VersionTLS12}, nil
}

func readAddresses(file string) (addresses []string, err error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("read dqlite's members: %w", err)
	}
	var members []struct {
		Address string `yaml:"Address"`
	}
	if err := yaml.Unmarshal(data, &members); err != nil {
		return nil, fmt.Errorf("%s is not a list of dqlite members: %w", file, err)
	}
	for _, m := range members {
		if m.Address != "" {
			addresses = append(addresses, m.Address)
		}
	}
	if len(addresses) == 0 {
		return nil, fmt.Errorf("%s lists no member with an Address", file)
	}
	return addresses, nil
}
