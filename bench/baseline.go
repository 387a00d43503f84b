//go:build machines

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"

	"skein/internal/cluster"
	"skein/internal/host"
	"skein/internal/manifest"
	"skein/internal/mesh"
	"skein/internal/pki"
	"skein/test/drive"
	"skein/test/rig"
)

// imageRepository is where a bundle's images say that they come from.
const imageRepository = "skein.invalid"

var (
	names   = []string{"c1", "c2", "c3", "w1", "w2"}
	network = manifest.Network{
		Mesh: netip.MustParsePrefix("10.78.0.0/16"), Pods: netip.MustParsePrefix("10.32.0.0/12"), Services: netip.MustParsePrefix("10.96.0.0/16"),
	}
)

// baseline builds a cluster as kubeadm's manual does: init, then each control node
// in turn, then the workers. It gets the same machines and the same mesh as skein.
// In its favour, it needs no SSH, installs no DNS and joins its workers together.
type baseline struct {
	machines              [5]*rig.Machine
	mesh                  cluster.Mesh
	token, certificateKey string
}

func serialKubeadm(ctx context.Context, into *times) error {
	r, err := rig.Open(ctx)
	if err != nil {
		return err
	}
	random := strings.ToLower(rand.Text())
	b := baseline{
		mesh:  cluster.Mesh{MTU: 1420, Peers: make([]cluster.Peer, len(names))},
		token: random[:6] + "." + random[6:22], certificateKey: fmt.Sprintf("%x", (random + random)[:32]),
	}
	return errors.Join(into.add("kubeadm one by one, to the first pod", func() error { return b.build(ctx, r) }), r.Close())
}

func (b *baseline) build(ctx context.Context, r *rig.Rig) error {
	unused, err := pki.NewCA("unused") // the API proxy wants one, and stays idle
	if err != nil {
		return err
	}
	boot := func(i int) error { return b.boot(ctx, r, i) }
	connect := func(i int) error {
		_, err := b.machines[i].Shell().Run(ctx, mesh.ConnectScript(mesh.Config{Self: b.mesh.Peers[i], Mesh: &b.mesh, Network: network, CA: unused.Cert}))
		return err
	}
	initialize := func(i int) error {
		return b.kubeadm(ctx, i, "init --upload-certs --skip-phases=addon/coredns", b.initConfig())
	}
	join := func(i int) error { return b.kubeadm(ctx, i, "join", b.joinConfig(i)) }
	for _, stage := range []struct {
		do       func(int) error
		from, to int
	}{{boot, 0, 5}, {connect, 0, 5}, {initialize, 0, 1}, {join, 1, 2}, {join, 2, 3}, {join, 3, 5}} {
		var together errgroup.Group
		for i := stage.from; i < stage.to; i++ {
			together.Go(func() error { return stage.do(i) })
		}
		if err := together.Wait(); err != nil {
			return err
		}
	}

	api, err := b.client(ctx)
	if err != nil {
		return err
	}
	err = drive.Until(ctx, func() error {
		ready, others, err := drive.ReadyNodes(ctx, api)
		if err == nil && len(ready) < len(names) {
			err = fmt.Errorf("%q are Ready, and %q are not", ready, others)
		}
		return err
	})
	if err != nil {
		return err
	}
	return firstPod(ctx, api)
}

func (b *baseline) boot(ctx context.Context, r *rig.Rig, i int) (err error) {
	if b.machines[i], err = r.BootPrepared(ctx, names[i]); err != nil {
		return err
	}
	key, err := b.machines[i].Shell().Run(ctx, mesh.KeyScript())
	b.mesh.Peers[i] = cluster.Peer{
		Name: names[i], PublicKey: strings.TrimSpace(string(key)), Address: b.machines[i].Address,
		MeshAddress: netip.AddrFrom4([4]byte{10, 78, 0, byte(i + 1)}), PodRange: netip.MustParsePrefix(fmt.Sprintf("10.32.%d.0/24", i)),
	}
	return err
}

func (b *baseline) kubeadm(ctx context.Context, i int, command, config string) error {
	_, err := b.machines[i].Shell().Run(ctx, host.Script{
		Name:  "kubeadm on " + names[i],
		Files: []host.File{{Path: "/root/kubeadm.yaml", Mode: 0o600, Data: []byte(config)}},
		Text:  "systemctl start containerd; kubeadm " + command + " --config /root/kubeadm.yaml",
	})
	return err
}

func (b *baseline) client(ctx context.Context) (kubernetes.Interface, error) {
	admin, err := b.machines[0].Shell().Run(ctx, host.Script{Name: "read admin.conf", Text: "cat /etc/kubernetes/admin.conf"})
	if err != nil {
		return nil, err
	}
	config, err := drive.Config(admin)
	if err != nil {
		return nil, err
	}
	config.Host, config.ServerName = "https://"+b.machines[0].Address+":6443", "kubernetes"
	return kubernetes.NewForConfig(config)
}

func (b *baseline) registration(i int) string {
	return fmt.Sprintf("nodeRegistration: {imagePullPolicy: Never, ignorePreflightErrors: [SystemVerification], kubeletExtraArgs: [{name: node-ip, value: %s}]}",
		b.mesh.Peers[i].MeshAddress)
}

// initConfig keeps kubeadm's defaults, but for what a container needs.
func (b *baseline) initConfig() string {
	return fmt.Sprintf(`apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 10.78.0.1}
bootstrapTokens: [{token: %q}]
certificateKey: %q
%s
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
controlPlaneEndpoint: 10.78.0.1:6443
kubernetesVersion: v%s
imageRepository: %s
networking: {serviceSubnet: %s}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
failSwapOn: false
evictionHard: {imagefs.available: 0%%, nodefs.available: 0%%, nodefs.inodesFree: 0%%}
imageGCHighThresholdPercent: 100
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0, tcpCloseWaitTimeout: 0s, tcpEstablishedTimeout: 0s}
clusterCIDR: %s
mode: nftables
`, b.token, b.certificateKey, b.registration(0), rig.Version, imageRepository, network.Services, network.Pods)
}

func (b *baseline) joinConfig(i int) string {
	config := fmt.Sprintf(`apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery: {bootstrapToken: {apiServerEndpoint: "10.78.0.1:6443", token: %q, unsafeSkipCAVerification: true}}
%s
`, b.token, b.registration(i))
	if i < 3 {
		config += fmt.Sprintf("controlPlane: {certificateKey: %q, localAPIEndpoint: {advertiseAddress: %s}}\n", b.certificateKey, b.mesh.Peers[i].MeshAddress)
	}
	return config
}
