package install

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"skein/internal/cluster"
	"skein/internal/manifest"
)

func TestWorkaroundsAndKernelSettingsStayApart(t *testing.T) {
	for _, container := range []bool{true, false} {
		script := runtime{facts: cluster.Facts{Container: container}, containerd: "2.3.8"}.script(time.Now())
		all := script.Text
		for _, f := range script.Files {
			all += string(f.Data)
		}
		for text, forContainers := range map[string]bool{
			"restrict_oom_score_adj = true": true, "ExecStartPre=/bin/sh": true,
			"swapoff": false, "modprobe": false, "nf_conntrack_max": false, "timesyncd": false, "OOMScoreAdjust": false,
		} {
			if strings.Contains(all, text) != (container == forContainers) {
				t.Errorf("container=%t: wrong about %q", container, text)
			}
		}
	}
}

func TestConfigFollowsContainerdVersion(t *testing.T) {
	for version, want := range map[string][]string{
		"1.6.20": {"version = 2", `sandbox_image = "r.test/pause:3"`, "cni.bin_dir ="},
		"2.0.14": {"version = 3", `pinned_images.sandbox = "r.test/pause:3"`, "cni.bin_dir ="},
		"2.3.8":  {"version = 3", `pinned_images.sandbox = "r.test/pause:3"`, "cni.bin_dirs ="},
	} {
		config := string(runtime{containerd: version, images: []image{{name: "r.test/etcd:3"}, {name: "r.test/pause:3"}}}.config())
		for _, line := range want {
			if !strings.Contains(config, "\n"+line) {
				t.Errorf("the configuration of %s lacks %q:\n%s", version, line, config)
			}
		}
	}
}

func TestAccess(t *testing.T) {
	t.Setenv("NAME", "me")
	t.Setenv("WORD", "a@b\n\"")
	name, word := manifest.Ref{Env: "NAME"}, manifest.Ref{Env: "WORD"}
	a, err := readAccess(manifest.Spec{
		Network: manifest.Network{Pods: netip.MustParsePrefix("10.32.0.0/12")},
		Proxy:   manifest.Proxy{HTTP: "http://proxy.test:3128", NoProxy: []string{".corp"}, Username: name, Password: word},
		Registries: []manifest.Registry{
			{Name: "docker.io", Username: name, Password: word},
			{Name: "a.test", Mirrors: []string{"https://m.test/v2/a"}, Username: name, Password: word},
			{Name: "b.test", Mirrors: []string{"https://m.test/v2/b"}, Username: name, Password: word},
		},
	}, "")
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"HTTPS_PROXY=http://me:a%40b%0A%22@proxy.test:3128", "no_proxy=localhost,127.0.0.1,::1,.svc,.cluster.local,10.32.0.0/12,.corp"} {
		if !slices.Contains(a.proxy, want) {
			t.Errorf("%q lacks %q", a.proxy, want)
		}
	}
	if got, want := a.logins(), []login{{"registry-1.docker.io", "me", "a@b\n\""}, {"m.test", "me", "a@b\n\""}}; !slices.Equal(got, want) {
		t.Errorf("the logins are %q", got)
	}
	if hosts := string(a.registries[1].files()[1].Data); !strings.Contains(hosts, "override_path = true") {
		t.Errorf("a mirror with a whole path got\n%s", hosts)
	}
}

// With no shell to run in, any of these that reached the host would panic.
func TestEnsureRefusesBeforeTouchingTheHost(t *testing.T) {
	t.Setenv("JUNK", "not PEM")
	release := cluster.Release{Version: "1.34.3", Source: manifest.SourceBundle}
	for want, spec := range map[string]Spec{
		"skein bundle build --version 1.34.3": {},
		"too little for a control node":       {Role: manifest.RoleControl, Facts: cluster.Facts{Memory: 1 << 30}},
		"JUNK holds no certificate":           {Cluster: manifest.Spec{Install: manifest.Install{CA: manifest.Ref{Env: "JUNK"}}}},
		"registry r.test: the variable UNSET": {Cluster: manifest.Spec{Registries: []manifest.Registry{{Name: "r.test", Password: manifest.Ref{Env: "UNSET"}}}}},
	} {
		spec.Cache, spec.Release = t.TempDir(), release
		if err := Ensure(t.Context(), nil, spec); !cluster.IsUserError(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
