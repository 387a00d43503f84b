package kubeadm

import (
	"fmt"

	"skein/internal/cluster"
	"skein/internal/host"
)

// StopAPIScript has the kubelet stop the control plane, but not etcd. An API server
// that is stopped gently finishes its requests and leaves the kubernetes Service.
// The wait is a courtesy, so the script succeeds even if no kubelet is there to act.
func StopAPIScript() host.Script {
	return host.Script{Name: "stop the control plane", Text: fmt.Sprintf(`
rm -f /etc/kubernetes/manifests/kube-{apiserver,controller-manager,scheduler}.yaml
while ((SECONDS < 15)) && (: </dev/tcp/127.0.0.1/%d) 2>/dev/null; do sleep 0.2; done`, cluster.APIPort)}
}

// StopKubeletScript stops the kubelet and takes its credentials, so that it can't
// register again, even after a reboot.
func StopKubeletScript() host.Script {
	return host.Script{Name: "stop the kubelet", Text: `
rm -f /var/lib/kubelet/config.yaml /etc/kubernetes/{,bootstrap-}kubelet.conf ` + kubeletPKI + `/kubelet-client-*
systemctl stop kubelet || ! systemctl is-active --quiet kubelet`}
}
