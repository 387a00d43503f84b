//go:build machines

package state

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"skein/internal/cluster"
)

// TestOnARealDisk fills a small file system, then makes it read-only. It needs
// root, and runs again in a mount namespace of its own.
func TestOnARealDisk(t *testing.T) {
	if os.Getenv("STATE_TEST_UNSHARED") == "" {
		cmd := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^TestOnARealDisk$")
		cmd.Env = append(os.Environ(), "STATE_TEST_UNSHARED=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	ctx, disk := t.Context(), t.TempDir()
	wantErr(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=2m"), nil)
	t.Cleanup(func() { wantErr(t, syscall.Unmount(disk, 0), nil) })
	home, ballast := filepath.Join(disk, "home"), filepath.Join(disk, "ballast")
	fill := func() { wantErr(t, os.WriteFile(ballast, make([]byte, 4<<20), 0o600), syscall.ENOSPC) }
	write := func(home string) error {
		s, err := Open(ctx, home, Options{})
		if err != nil {
			return err
		}
		defer func() { _ = s.Close() }()
		return errOf(s.PutRequest(ctx, blog, cluster.Request{}, 0))
	}

	fill()
	wantRemedy(t, write(home), "space")
	wantErr(t, os.Remove(ballast), nil)
	s := open(t, home)
	l := create(t, s, shop)
	wantErr(t, l.Save(ctx, numbered(1), nil), nil)

	fill()
	wantRemedy(t, l.Save(ctx, numbered(2), []cluster.Event{{Message: strings.Repeat("x", 1<<16)}}), "free some space")
	wantRemedy(t, l.SaveSecrets(ctx, secret), "free some space")
	wantErr(t, s.Close(), nil)
	wantRemedy(t, write(home), "space")
	wantErr(t, os.Remove(ballast), nil)

	wantErr(t, syscall.Mount("", disk, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""), nil)
	wantRemedy(t, write(home), "writable")
	wantRemedy(t, write(filepath.Join(disk, "other")), "writable")
	wantErr(t, syscall.Mount("", disk, "", syscall.MS_REMOUNT, ""), nil)

	s = open(t, home)
	equal(t, must(s.Get(ctx, shop)).State.Report.Revision, 1)
	wantErr(t, must(s.Acquire(ctx, shop)).SaveSecrets(ctx, secret), nil)
	equal(t, must(s.Secrets(ctx, shop)), &secret)
}
