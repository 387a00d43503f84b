//go:build machines

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"skein/test/drive"
)

// A computer that can't hold local machines is told so before anything is made.
func TestUnfitComputer(t *testing.T) {
	const nobody = 65534
	for name, c := range map[string]struct {
		spoil func(*testing.T, lab, *exec.Cmd)
		want  []string
	}{
		"no root": {func(t *testing.T, l lab, cmd *exec.Cmd) {
			cmd.Path = filepath.Join(l.Home, "skein") // the checkout may be closed to others
			must(t, exec.Command("cp", l.Binary, cmd.Path).Run())
			must(t, os.Chown(l.Home, nobody, nobody))
			cmd.Env = append(cmd.Env, "SKEIN_CACHE="+filepath.Join(l.Home, "cache"))
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}, []string{"need root", "sudo"}},
		"a missing program": {func(_ *testing.T, _ lab, cmd *exec.Cmd) {
			cmd.Env = append(cmd.Env, "PATH=/nowhere")
		}, []string{"runc", "apt-get install"}},
		"a full disk": {func(t *testing.T, l lab, cmd *exec.Cmd) {
			small := filepath.Join(l.Home, "small")
			must(t, os.Mkdir(small, 0o700))
			must(t, syscall.Mount("tmpfs", small, "tmpfs", 0, "size=4k"))
			t.Cleanup(func() { must(t, syscall.Unmount(small, 0)) })
			cmd.Env = append(cmd.Env, "SKEIN_HOME="+small)
		}, []string{"is full", "free some space"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.write(t, controls(1))
			cmd := l.Command(t.Context(), apply...)
			c.spoil(t, l, cmd)
			out := drive.Finish(cmd)
			if out.Code != 1 {
				t.Fatalf("want exit code 1 from %s", out)
			}
			contains(t, out.Stdout+out.Stderr, c.want...)
			if _, err := os.Stat(filepath.Join(l.Home, "state.db")); err == nil {
				t.Error("something was stored")
			}
		})
	}
}
