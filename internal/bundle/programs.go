package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"skein/internal/cluster"
)

// oldestGlibc is that of Ubuntu 22.04, the oldest system that skein supports.
const oldestGlibc = "2.35"

// everywhere are the libraries that every host has: glibc's, and the one that
// systemd itself needs for seccomp.
var everywhere = []string{
	"libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0", "libresolv.so.2",
	"ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1", "libseccomp.so.2",
}

// program is one that hosts get.
type program struct {
	name string
	// dir is bin unless set.
	dir string
	// direct means that it can't go through a launcher, since it runs itself
	// again as /proc/self/exe.
	direct bool
	// commands are the names that it answers to, if not its own.
	commands []string
}

const xtables = "xtables-nft-multi"

var programs = []program{
	{name: "kubeadm"}, {name: "kubelet"}, {name: "kubectl"},
	{name: "containerd"}, {name: "containerd-shim-runc-v2", direct: true}, {name: "ctr"}, {name: "runc", direct: true},
	{name: "ptp", dir: "cni"}, {name: "host-local", dir: "cni"}, {name: "loopback", dir: "cni"}, {name: "portmap", dir: "cni"},
	{name: "haproxy"}, {name: "wg"}, {name: "wireguard-go", direct: true},
	{name: "nft"}, {name: "conntrack"}, {name: "ip"}, {name: "ping"},
	{name: xtables, commands: []string{"iptables", "iptables-save", "iptables-restore", "ip6tables", "ip6tables-save", "ip6tables-restore"}},
}

// portable reports whether b runs as it is on every supported host.
func (b binary) portable() bool {
	foreign := func(name string) bool { return !slices.Contains(everywhere, name) }
	return !slices.ContainsFunc(b.needs, foreign) && compareVersions(b.glibc, oldestGlibc) <= 0
}

func programNames() []string {
	var names []string
	for _, p := range programs {
		names = append(names, p.name)
	}
	return names
}

// missing names, all at once, the wanted programs that the folders lack.
func (t trees) missing(wanted []string) error {
	var names []string
	for _, name := range wanted {
		if _, ok := search(t.roots, programDirs, name); !ok {
			names = append(names, name)
		}
	}
	if names == nil {
		return nil
	}
	return cluster.NeedsUser(fmt.Errorf("the bundle needs %s: %w", strings.Join(names, ", "), cluster.ErrNotFound),
		"add folders that hold them with --from (in a checkout, `make bundle` gathers them all)")
}

// addPrograms puts the hosts' programs in c. One that isn't portable gets a
// launcher, which runs it with the bundle's own loader and libraries and sets
// no library path for its children.
func (t trees) addPrograms(c *contents) error {
	libraries := map[string]string{}
	for _, p := range programs {
		b, err := t.program(p.name)
		if err != nil {
			return err
		}
		dir := cmp.Or(p.dir, "bin")
		if b.portable() && p.commands == nil {
			c.files[dir+"/"+p.name] = b.file
			continue
		}
		if p.direct || b.loader == "" {
			return cluster.NeedsUser(fmt.Errorf("%s wouldn't run on every host: it needs glibc %s and %s", b.file, b.glibc, strings.Join(b.needs, ", ")),
				"take it from Debian 12 or from its official release")
		}
		if err := t.libraries(b, libraries); err != nil {
			return err
		}
		// A process takes its name from the loader, so each has a copy of its own.
		c.files["loaders/"+p.name] = libraries[path.Base(b.loader)]
		c.files["libexec/"+p.name] = b.file
		commands := p.commands
		if commands == nil {
			commands = []string{p.name}
		}
		for _, command := range commands {
			if err := c.addData(dir+"/"+command, launcher(p.name)); err != nil {
				return err
			}
		}
	}
	if err := t.addExtensions(c, libraries); err != nil {
		return err
	}
	for name, file := range libraries {
		c.files["lib/"+name] = file
	}
	return nil
}

func launcher(name string) []byte {
	script := "#!/bin/sh\n"
	if name == xtables {
		script += "export XTABLES_LIBDIR=" + Root + "/lib/xtables\n"
	}
	return fmt.Appendf([]byte(script), `exec %s/loaders/%s --library-path %[1]s/lib --argv0 "$0" %[1]s/libexec/%[2]s "$@"`+"\n", Root, name)
}

// addExtensions adds the matches and targets that iptables loads on demand.
func (t trees) addExtensions(c *contents, libraries map[string]string) error {
	sample, ok := search(t.roots, t.libraryDirs(), "xtables/libxt_standard.so")
	if !ok {
		return cluster.NeedsUser(errors.New("the extensions of iptables are missing"), "add a root file system with the iptables package to --from")
	}
	dir := filepath.Dir(sample)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		file, ok := follow(dir, e.Name())
		if !ok || strings.HasPrefix(e.Name(), "libebt_") || strings.HasPrefix(e.Name(), "libarpt_") {
			continue
		}
		b, err := t.inspect(file)
		if err != nil {
			return err
		}
		if err := t.libraries(b, libraries); err != nil {
			return err
		}
		c.files["lib/xtables/"+e.Name()] = file
	}
	return nil
}
