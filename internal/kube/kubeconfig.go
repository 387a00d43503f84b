package kube

import (
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"skein/internal/cluster"
)

// Kubeconfig returns a file whose cluster, user and context all have one name,
// so that it merges into a user's own without a clash.
func Kubeconfig(name, server string, ca []byte, user cluster.KeyPair) ([]byte, error) {
	return clientcmd.Write(api.Config{
		// Every API server's certificate has this name, also after its address changes.
		Clusters:       map[string]*api.Cluster{name: {Server: server, TLSServerName: "kubernetes", CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*api.AuthInfo{name: {ClientCertificateData: user.Cert, ClientKeyData: user.Key}},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}
