//go:build machines

package local_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"skein/internal/cluster"
	"skein/internal/manifest"
	"skein/internal/provider"
	"skein/internal/provider/local"
	"skein/test/rig"
)

// lab is one cluster's local provider, in a home of its own.
type lab struct {
	t *testing.T
	provider.Config
}

func newLab(t *testing.T) *lab {
	// The home's name has the characters that mount options and shells dislike.
	l := &lab{t, provider.Config{
		Spec: manifest.Provider{Name: "lab"}, ClusterID: strings.ToLower(rand.Text()),
		Home: filepath.Join(t.TempDir(), "a home, 'odd': $x"), Cache: rig.Cache(),
	}}
	t.Cleanup(func() {
		must(t, rig.Sweep(l.Home))
		l.checkNoLeftovers()
	})
	return l
}

func (l *lab) set(s local.Settings) *lab {
	l.Spec.Settings, _ = json.Marshal(s)
	return l
}

func (l *lab) open() provider.Provider {
	p, err := local.Type.Open(l.Config)
	must(l.t, err)
	return p
}

func spec(name string) provider.Spec {
	if name == local.Network {
		return provider.Spec{Kind: cluster.SharedResource, Name: name}
	}
	return provider.Spec{Kind: cluster.MachineResource, Name: name}
}

func (l *lab) ensure(name string) cluster.Resource {
	l.t.Helper()
	progress, err := l.open().Ensure(l.t.Context(), spec(name))
	must(l.t, err)
	return progress.Resource
}

func (l *lab) list() []cluster.Resource {
	l.t.Helper()
	list, err := l.open().List(l.t.Context())
	must(l.t, err)
	return list
}

// powers returns the listing as in "network=running one=stopped".
func (l *lab) powers() string {
	var words []string
	for _, r := range l.list() {
		words = append(words, r.Name+"="+string(r.Power))
	}
	return strings.Join(words, " ")
}

// destroy deletes only what List shows, as the loop does.
func (l *lab) destroy() {
	l.t.Helper()
	list := l.list()
	for i := range list {
		r := list[len(list)-1-i]
		_, err := l.open().Delete(l.t.Context(), cluster.Resource{Kind: r.Kind, Name: r.Name})
		must(l.t, err)
	}
}

func (l *lab) exec(name, script string) string {
	l.t.Helper()
	return strings.TrimSpace(rig.Exec(l.t, l.Home, name, script))
}

func (l *lab) checkNoLeftovers() {
	l.t.Helper()
	if left := rig.Leftovers(l.Home, l.ClusterID); len(left) > 0 {
		l.t.Fatalf("left behind:\n%s", strings.Join(left, "\n"))
	}
}

// onPrivateComputer runs the test again in namespaces that play a computer of
// their own, and reports whether this is that run.
func onPrivateComputer(t *testing.T) bool {
	const variable = "SKEIN_TEST_PRIVATE_COMPUTER"
	if os.Getenv(variable) != "" {
		must(t, errors.Join(syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""), syscall.Mount("tmpfs", "/var/lib", "tmpfs", 0, "")))
		return true
	}
	rig.New(t) // Builds the base image, for which the private computer has no network.
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

func shell(t *testing.T, script string) string {
	t.Helper()
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	for !done() {
		if ctx.Err() != nil {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func needsUser(t *testing.T, err error, want string) {
	t.Helper()
	if !cluster.IsUserError(err) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a UserError with %q", err, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
