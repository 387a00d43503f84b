package install

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"skein/internal/cluster"
	"skein/internal/host"
)

// standIns replace every command that would reach the kernel or systemd.
const standIns = `
state=$root/state
record() { echo "$2" >"$state/$1"; }
modprobe() { echo "modprobe $*"; [[ ! -e $root/no-modules ]] && mkdir "$root/sys/module/$1"; }
swapoff() { echo "swapoff $*"; echo Filename >"$root/proc/swaps"; }
swapon() { echo "swapon $*"; printf 'Filename\n/swap.img file\n' >"$root/proc/swaps"; }
systemctl() {
  case $1 in
    is-active) [[ -e $root/state/timesyncd ]] ;;
    enable) echo "systemctl $*"; [[ ! -e $root/no-timesyncd ]] && record timesyncd on ;;
  esac
}
`

const fstab = "UUID=1 / ext4 defaults 0 1\n/swap.img\tnone\tswap\tsw\t0\t0\n#/dev/old none swap sw 0 0\n/dev/b /mnt/swap ext4 defaults\n"

// fakeRoot is the part of a real host that kernel.sh reads and writes.
type fakeRoot string

func newFakeRoot(t *testing.T, more ...string) fakeRoot {
	t.Helper()
	root := t.TempDir()
	files := map[string]string{
		"etc/fstab": fstab, "etc/systemd/system/other.service": "", "proc/swaps": "Filename\n/swap.img file\n",
		"sys/module/overlay/refcnt":                                   "0\n",
		"state/programs":                                              "",
		"proc/sys/net/ipv4/ip_forward":                                "0\n",
		"proc/sys/net/ipv4/conf/all/rp_filter":                        "1\n",
		"proc/sys/fs/inotify/max_user_instances":                      "128\n",
		"proc/sys/fs/inotify/max_user_watches":                        "1048576\n",
		"proc/sys/net/netfilter/nf_conntrack_max":                     "65536\n",
		"proc/sys/net/netfilter/nf_conntrack_buckets":                 "65536\n",
		"proc/sys/net/netfilter/nf_conntrack_tcp_timeout_established": "432000\n",
		"proc/sys/net/netfilter/nf_conntrack_tcp_timeout_close_wait":  "60\n",
	}
	for _, name := range more {
		files[name] = ""
	}
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return fakeRoot(root)
}

func (r fakeRoot) run(t *testing.T, text string) (string, error) {
	cmd := exec.CommandContext(t.Context(), "bash", "-c", host.Script{Text: set("root", r) + standIns + text}.Program())
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// files returns the host's settings, with a link's target as its content.
func (r fakeRoot) files(t *testing.T) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(string(r), func(path string, e fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, string(r)+"/")
		if err != nil || e.IsDir() || strings.HasPrefix(name, "state/") {
			return err
		}
		if files[name], err = os.Readlink(path); err == nil {
			return nil
		}
		data, err := os.ReadFile(path)
		files[name] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestKernelSettingsLastAndAreUndone(t *testing.T) {
	root := newFakeRoot(t)
	before := root.files(t)
	script := kernelScript(string(root), cluster.Facts{CPU: 16}, time.Now())
	out, err := root.run(t, script)
	if want := "systemctl enable --quiet --now systemd-timesyncd\nmodprobe nf_conntrack\nmodprobe nf_tables\nswapoff -a\n"; err != nil || out != want {
		t.Fatalf("ran %q, %v; want %q", out, err, want)
	}
	after := root.files(t)
	for name, want := range map[string]string{
		"etc/fstab":                               strings.Replace(fstab, "/swap.img", "#skein# /swap.img", 1),
		"etc/systemd/system/swap.target":          "/dev/null",
		"etc/modules-load.d/skein.conf":           "overlay\nnf_conntrack\nnf_tables\n",
		"proc/sys/net/ipv4/ip_forward":            "1\n",
		"proc/sys/net/netfilter/nf_conntrack_max": "524288\n",
		"etc/sysctl.d/99-zz-skein.conf": `# Written by skein.
net.ipv4.ip_forward = 1
net.ipv4.conf.all.rp_filter = 2
fs.inotify.max_user_instances = 8192
fs.inotify.max_user_watches = 1048576
net.netfilter.nf_conntrack_max = 524288
net.netfilter.nf_conntrack_buckets = 131072
net.netfilter.nf_conntrack_tcp_timeout_established = 86400
net.netfilter.nf_conntrack_tcp_timeout_close_wait = 3600
`,
	} {
		if after[name] != want {
			t.Errorf("%s is %q, want %q", name, after[name], want)
		}
	}
	if out, err := root.run(t, script); err != nil || out != "" || !cmp.Equal(after, root.files(t)) {
		t.Errorf("a second run did %q, %v, or changed a file", out, err)
	}
	for range 2 {
		if out, err := root.run(t, source("kernel")+"restore_kernel"); err != nil {
			t.Fatal(out, err)
		}
		if diff := cmp.Diff(before, root.files(t)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestKernelRefusals(t *testing.T) {
	for _, c := range []struct {
		lacks   string
		skew    time.Duration
		refusal string
	}{
		{"no-modules", 0, "can't load its module nf_conntrack"},
		{"no-timesyncd", 0, ""},
		{"no-timesyncd", time.Hour, "clock is off"},
		{"no-timesyncd", -time.Hour, "clock is off"},
	} {
		root := newFakeRoot(t, c.lacks)
		out, err := root.run(t, kernelScript(string(root), cluster.Facts{}, time.Now().Add(c.skew)))
		if (err != nil) != (c.refusal != "") || !strings.Contains(out, c.refusal) {
			t.Errorf("%+v gave %q, %v", c, out, err)
		}
	}
}
