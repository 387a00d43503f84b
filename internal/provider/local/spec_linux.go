package local

import (
	"slices"

	"golang.org/x/sys/unix"

	"skein/internal/host"
)

// runtimeSpec is the part of the OCI runtime specification that machines use.
type runtimeSpec struct {
	Version  string `json:"ociVersion"`
	Hostname string `json:"hostname"`
	Root     struct {
		Path string `json:"path"`
	} `json:"root"`
	Process struct {
		Args         []string            `json:"args"`
		Env          []string            `json:"env"`
		Cwd          string              `json:"cwd"`
		Capabilities map[string][]string `json:"capabilities"`
	} `json:"process"`
	Mounts []mount `json:"mounts"`
	Linux  struct {
		CgroupsPath   string      `json:"cgroupsPath"`
		Namespaces    []namespace `json:"namespaces"`
		Devices       []device    `json:"devices"`
		ReadonlyPaths []string    `json:"readonlyPaths"`
		Resources     struct {
			Devices []deviceRule `json:"devices"`
			CPU     struct {
				Quota  int `json:"quota,omitempty"`
				Period int `json:"period,omitempty"`
			} `json:"cpu,omitzero"`
			Memory struct {
				Limit int64 `json:"limit"`
			} `json:"memory,omitzero"`
		} `json:"resources"`
	} `json:"linux"`
}

type mount struct {
	Destination string   `json:"destination"`
	Type        string   `json:"type"`
	Source      string   `json:"source"`
	Options     []string `json:"options"`
}

type namespace struct {
	Type string `json:"type"`
	Path string `json:"path,omitempty"`
}

type device struct {
	Path  string `json:"path"`
	Type  string `json:"type"`
	Major int    `json:"major"`
	Minor int    `json:"minor"`
}

type deviceRule struct {
	Allow  bool   `json:"allow"`
	Access string `json:"access"`
}

// cpuPeriod is the kernel's default, in microseconds.
const cpuPeriod = 100_000

func (m Machine) runtimeSpec(record machineRecord, networkPath string) runtimeSpec {
	s := runtimeSpec{Version: "1.0.2", Hostname: m.name}
	s.Root.Path = rootDir
	s.Process.Args, s.Process.Cwd = []string{"/sbin/init"}, "/"
	s.Process.Env = []string{"PATH=" + host.Path, "container=other"}
	granted := capabilities()
	s.Process.Capabilities = map[string][]string{"bounding": granted, "effective": granted, "permitted": granted}
	s.Mounts = []mount{
		{"/proc", "proc", "proc", nil},
		{"/dev", "tmpfs", "tmpfs", []string{"nosuid", "mode=755", "size=64m"}},
		{"/dev/pts", "devpts", "devpts", []string{"nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"}},
		{"/dev/shm", "tmpfs", "shm", []string{"nosuid", "nodev", "mode=1777"}},
		{"/dev/mqueue", "mqueue", "mqueue", []string{"nosuid", "noexec", "nodev"}},
		{"/sys", "sysfs", "sysfs", []string{"nosuid", "noexec", "nodev", "ro"}},
		{"/sys/fs/cgroup", "cgroup", "cgroup", []string{"nosuid", "noexec", "nodev"}},
		{"/run", "tmpfs", "tmpfs", []string{"mode=755"}},
		{"/etc/resolv.conf", "bind", m.network.resolvConf(), []string{"bind", "ro"}},
		{"/var/lib/containerd", "bind", m.path(containerdDir), []string{"rbind"}},
		{"/var/lib/kubelet", "bind", m.path(kubeletDir), []string{"rbind"}},
	}
	l := &s.Linux
	l.CgroupsPath = "/" + string(m.cgroup())
	l.Namespaces = []namespace{{Type: "pid"}, {Type: "ipc"}, {Type: "uts"}, {Type: "mount"}, {Type: "cgroup"}, {"network", networkPath}}
	l.Devices = []device{{"/dev/net/tun", "c", 10, 200}, {"/dev/kmsg", "c", 1, 11}}
	// No slip inside a machine changes the computer's kernel settings.
	l.ReadonlyPaths = []string{"/proc/sys/kernel", "/proc/sys/vm", "/proc/sys/fs", "/proc/sysrq-trigger"}
	l.Resources.Devices = []deviceRule{{Allow: true, Access: "rwm"}}
	l.Resources.Memory.Limit = record.Memory
	if record.CPU > 0 {
		l.Resources.CPU.Quota, l.Resources.CPU.Period = record.CPU*cpuPeriod, cpuPeriod
	}
	return s
}

// capabilities returns those that this process can pass on, but for the power to
// set the clock, load modules and reboot.
func capabilities() []string {
	var granted []string
	for number, name := range capabilityNames {
		held, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, uintptr(number), 0, 0, 0) // An older kernel lacks the last few.
		if held == 1 && !slices.Contains([]int{unix.CAP_SYS_TIME, unix.CAP_SYS_MODULE, unix.CAP_SYS_BOOT}, number) {
			granted = append(granted, "CAP_"+name)
		}
	}
	return granted
}

// capabilityNames is in the kernel's order.
var capabilityNames = []string{
	"CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "SETPCAP",
	"LINUX_IMMUTABLE", "NET_BIND_SERVICE", "NET_BROADCAST", "NET_ADMIN", "NET_RAW", "IPC_LOCK", "IPC_OWNER",
	"SYS_MODULE", "SYS_RAWIO", "SYS_CHROOT", "SYS_PTRACE", "SYS_PACCT", "SYS_ADMIN", "SYS_BOOT", "SYS_NICE",
	"SYS_RESOURCE", "SYS_TIME", "SYS_TTY_CONFIG", "MKNOD", "LEASE", "AUDIT_WRITE", "AUDIT_CONTROL", "SETFCAP",
	"MAC_OVERRIDE", "MAC_ADMIN", "SYSLOG", "WAKE_ALARM", "BLOCK_SUSPEND", "AUDIT_READ", "PERFMON", "BPF",
	"CHECKPOINT_RESTORE",
}
