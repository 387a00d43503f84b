package install

import (
	"encoding/json"
	"fmt"
	"strings"

	"skein/internal/bundle"
	"skein/internal/cluster"
	"skein/internal/host"
)

const (
	written = "# Written by skein, which undoes changes to this file.\n"
	cniDir  = bundle.Root + "/cni"
	certsD  = "/etc/containerd/certs.d"
)

func containerdUnit(facts cluster.Facts) []byte {
	// Infinity would give each pod a billion descriptors to close.
	own := "LimitNOFILE=1048576\nLimitNPROC=infinity\nOOMScoreAdjust=-999"
	if facts.Container {
		// This setting belongs to the network namespace, and nothing else sets it at boot.
		own = "ExecStartPre=/bin/sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'"
	}
	return []byte(written + `[Unit]
Description=containerd
After=network.target local-fs.target
StartLimitIntervalSec=0

[Service]
Type=notify
Environment=PATH=` + host.Path + `
EnvironmentFile=/etc/containerd/proxy.env
` + own + `
ExecStart=` + host.BinDir + `/containerd
Restart=always
RestartSec=1
# Containers go on running while containerd restarts.
KillMode=process
Delegate=yes
TasksMax=infinity

[Install]
WantedBy=multi-user.target
`)
}

func kubeletUnit(facts cluster.Facts) []byte {
	swap := ""
	if !facts.Container {
		swap = "# Some services turn swap on by themselves.\nExecStartPre=-/sbin/swapoff -a\n"
	}
	return []byte(written + `[Unit]
Description=kubelet
Wants=containerd.service
After=containerd.service
RequiresMountsFor=/var/lib/kubelet
ConditionPathExists=/var/lib/kubelet/config.yaml
StartLimitIntervalSec=0

[Service]
Environment=PATH=` + host.Path + `
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
` + swap + `ExecStart=` + host.BinDir + `/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
Restart=always
RestartSec=500ms

[Install]
WantedBy=multi-user.target
`)
}

// config returns containerd's configuration, in the format of its version:
// 2.0 split the CRI plugin in two, and 2.1 made the CNI folder a list.
func (r runtime) config() []byte {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	version, images, pods := 3, `plugins."io.containerd.cri.v1.images"`, `plugins."io.containerd.cri.v1.runtime"`
	sandbox, cni := "pinned_images.sandbox", "cni.bin_dirs = ["+quote(cniDir)+"]"
	old := strings.HasPrefix(r.containerd, "1.")
	if old {
		version, images, sandbox = 2, `plugins."io.containerd.grpc.v1.cri"`, "sandbox_image"
	}
	if old || strings.HasPrefix(r.containerd, "2.0.") {
		cni = "cni.bin_dir = " + quote(cniDir)
	}

	line("%sversion = %d", written, version)
	// The first would make /opt/containerd; the others probe for file systems.
	line(`disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.zfs"]`)
	line("\n[%s]", images)
	line("%s = %s", sandbox, quote(string(bundle.Sandbox(imageNames(r.images)))))
	line("registry.config_path = %s", quote(certsD))
	for _, login := range r.access.logins() {
		line("registry.configs.%s.auth = {username = %s, password = %s}", quote(login.host), quote(login.username), quote(login.password))
	}
	if !old {
		line("\n[%s]", pods)
	}
	line("restrict_oom_score_adj = %t", r.facts.Container)
	line(`cni.conf_dir = "/etc/cni/net.d"`)
	line("%s", cni)
	line(`containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"`)
	line("containerd.runtimes.runc.options.SystemdCgroup = true")
	return []byte(b.String())
}

// quote returns a TOML string, whose escapes are JSON's and one more.
func quote(s string) string {
	text, _ := json.Marshal(s) // a string always can be
	return strings.ReplaceAll(string(text), "\x7f", `\u007f`)
}
