package local

import (
	"fmt"
	"runtime"
)

// systemFiles returns what makes Debian fit to run in a container. None of it is
// installed over SSH, so none of it can reach a real host.
func systemFiles() []file {
	const units = "etc/systemd/system/"
	const requires = "[Unit]\nRequires=local-machine.service\nAfter=local-machine.service\n"
	files := []file{
		{path: units + "local-machine.service", text: workarounds},
		{path: units + "multi-user.target.wants/local-machine.service", link: "../local-machine.service"},
		{path: units + "kubelet.service.d/00-local-machine.conf", text: requires},
		{path: units + "containerd.service.d/00-local-machine.conf", text: requires},
		{path: units + "default.target", link: "/lib/systemd/system/multi-user.target"},
		{path: units + "ssh.service.d/00-local-machine.conf", text: "[Service]\nExecStartPre=\n"},
		{path: "etc/ssh/sshd_config.d/50-local-machine.conf", text: sshdConfig},
		{path: "etc/systemd/journald.conf.d/00-local-machine.conf", text: journaldConfig},
		// A cluster is dozens of Go programs. If each takes all the computer's
		// processors for its own, they spend much of their time waking threads.
		{path: "etc/systemd/system.conf.d/00-local-machine.conf", text: fmt.Sprintf("[Manager]\nDefaultEnvironment=GOMAXPROCS=%d\n", max(1, runtime.NumCPU()/2))},
	}
	for _, unit := range masked {
		files = append(files, file{path: units + unit, link: "/dev/null"})
	}
	for _, generator := range maskedGenerators {
		files = append(files, file{path: "etc/systemd/system-generators/systemd-" + generator + "-generator", link: "/dev/null"})
	}
	return files
}

// workarounds shares mounts as kubelet needs, and covers the settings that it
// insists on writing, which belong to the whole computer, with plain files.
const workarounds = `[Unit]
Description=Stand-ins for what a container shares with its computer
DefaultDependencies=no

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -ec 'mount --make-rshared /; \
  for key in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do \
    cat /proc/sys/$$key >/run/sysctl-$${key##*/}; \
    mount --bind /run/sysctl-$${key##*/} /proc/sys/$$key; \
  done'
`

const sshdConfig = `HostKey /` + hostKeyFile + `
PasswordAuthentication no
UsePAM no
PrintLastLog no
MaxStartups 100
`

const journaldConfig = `[Journal]
Storage=volatile
RuntimeMaxUse=64M
ReadKMsg=no
Audit=
`

var masked = []string{
	// These would change the computer's kernel or its disks.
	"systemd-sysctl.service", "systemd-modules-load.service", "systemd-binfmt.service", "systemd-random-seed.service",
	"systemd-pstore.service", "proc-sys-fs-binfmt_misc.automount", "systemd-journald-audit.socket", "modprobe@.service",
	"fstrim.timer", "e2scrub_all.timer", "e2scrub_reap.service",
	// These only cost time.
	"getty.target", "console-getty.service", "systemd-logind.service", "systemd-journal-flush.service",
	"systemd-journal-catalog-update.service", "systemd-update-done.service", "systemd-update-utmp.service",
	"systemd-update-utmp-runlevel.service", "systemd-sysusers.service", "systemd-firstboot.service", "ldconfig.service",
	"systemd-remount-fs.service", "systemd-tmpfiles-setup-dev.service", "systemd-network-generator.service",
	"dev-hugepages.mount", "sys-fs-fuse-connections.mount", "sys-kernel-config.mount", "sys-kernel-debug.mount",
	"sys-kernel-tracing.mount", "apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer",
}

var maskedGenerators = []string{
	"cryptsetup", "debug", "fstab", "getty", "gpt-auto", "hibernate-resume", "integritysetup", "rc-local", "run",
	"system-update", "sysv", "veritysetup",
}
