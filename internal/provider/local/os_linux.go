package local

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// A network's or machine's folder has a record of what was decided about it,
// and a mark from when it is whole until its deletion begins.
const (
	recordFile = "record.json"
	wholeMark  = "whole"
)

func readRecord[T any](dir string) (record T, ok bool, err error) {
	path := filepath.Join(dir, recordFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return record, false, ignoreMissing(err)
	}
	if err := json.Unmarshal(data, &record); err != nil {
		return record, false, fmt.Errorf("read %s: %w", path, err)
	}
	return record, true, nil
}

func writeRecord(dir string, record any) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	// The content must reach the disk before the name does.
	path := filepath.Join(dir, recordFile)
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_DSYNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

// settle renames a finished folder, once all that it holds is on disk.
func settle(from, to string) error {
	dir, err := os.Open(from)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := unix.Syncfs(int(dir.Fd())); err != nil {
		return fmt.Errorf("write out %s: %w", from, err)
	}
	return os.Rename(from, to)
}

func touch(path string) error  { return os.WriteFile(path, nil, 0o600) }
func remove(path string) error { return ignoreMissing(os.Remove(path)) }

// prune removes those of the folders that are empty.
func prune(dirs ...string) {
	for _, dir := range dirs {
		_ = unix.Rmdir(dir)
	}
}

func exists(path string) (bool, error) {
	_, err := os.Stat(path)
	return err == nil, ignoreMissing(err)
}

// names lists a folder, which may be missing.
func names(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var list []string
	for _, e := range entries {
		list = append(list, e.Name())
	}
	return list, ignoreMissing(err)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// lock takes a file's or folder's lock, which lasts until the result is closed
// and every child that inherited it has ended. If the path is deleted meanwhile,
// the error is fs.ErrNotExist.
func lock(ctx context.Context, path string) (*os.File, error) {
	for {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		err = poll(ctx, func() (bool, error) {
			err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
			if errors.Is(err, unix.EWOULDBLOCK) {
				return false, nil
			}
			return true, err
		})
		if err != nil {
			f.Close()
			return nil, fmt.Errorf("wait for another process to unlock %s: %w", path, err)
		}
		held, err1 := f.Stat()
		named, err2 := os.Stat(path)
		if err1 == nil && err2 == nil && os.SameFile(held, named) {
			return f, nil
		}
		f.Close()
	}
}

// makeAndLock locks a folder, which it makes if need be.
func makeAndLock(ctx context.Context, dir string) (*os.File, error) {
	for {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		if f, err := lock(ctx, dir); !errors.Is(err, fs.ErrNotExist) {
			return f, err
		}
	}
}

// poll calls check until it is done or fails, or ctx ends.
func poll(ctx context.Context, check func() (done bool, err error)) error {
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 16*time.Millisecond) {
		if done, err := check(); done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// run runs a command, and on failure returns the end of what it printed.
func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd.Args[0], err, ending(out))
	}
	return nil
}

func ending(out []byte) []byte { return bytes.TrimSpace(out[max(0, len(out)-1000):]) }

// onOwnThread runs f on a thread that ends with it, so f may enter namespaces.
func onOwnThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			done <- f()
			return
		}
		// The main thread never ends, and /proc/self shows its namespaces. Holding
		// it here sends f to another.
		defer runtime.UnlockOSThread()
		done <- onOwnThread(f)
	}()
	return <-done
}

// setNet changes a setting of the calling thread's network namespace.
func setNet(key, value string) error { return os.WriteFile("/proc/sys/net/"+key, []byte(value), 0) }

// holding returns a command that shares a lock. If skein is killed, whoever takes
// the lock next waits for the command instead of racing it.
func holding(ctx context.Context, held *os.File, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.ExtraFiles = []*os.File{held}
	return cmd
}
