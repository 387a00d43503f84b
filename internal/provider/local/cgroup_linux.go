package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// killTimeout is long because a dying machine writes out its disk.
	killTimeout = 2 * time.Minute
)

// cgroup names a machine's group, at the top of every hierarchy.
type cgroup string

// has reports whether the process is in the group or beneath it.
func (c cgroup) has(pid string) bool {
	groups, _ := os.ReadFile("/proc/" + pid + "/cgroup") // A process that is gone is in none.
	return strings.Contains(string(groups), ":/"+string(c)+"/") || strings.Contains(string(groups), ":/"+string(c)+"\n")
}

// dirs returns the group's folders in every hierarchy, parents first.
func (c cgroup) dirs() []string {
	hierarchies := []string{""}
	if unified, _ := exists(cgroupRoot + "/cgroup.controllers"); !unified {
		hierarchies, _ = names(cgroupRoot)
	}
	var dirs []string
	for _, h := range hierarchies {
		_ = filepath.WalkDir(filepath.Join(cgroupRoot, h, string(c)), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil // Groups come and go during the walk.
		})
	}
	return dirs
}

// destroy kills everything in the group and removes it.
func (c cgroup) destroy(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, killTimeout, fmt.Errorf("processes in the cgroup %s have survived SIGKILL for %v", c, killTimeout))
	defer cancel()
	return poll(ctx, func() (bool, error) {
		dirs := c.dirs()
		for _, dir := range dirs {
			killAll(dir)
		}
		for _, dir := range slices.Backward(dirs) {
			if err := unix.Rmdir(dir); err != nil && !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENOENT) {
				return false, fmt.Errorf("remove %s: %w", dir, err)
			}
		}
		return len(dirs) == 0, nil
	})
}

// killAll ignores failures: what survives keeps its group from being removed.
func killAll(dir string) {
	procs, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	for field := range strings.FieldsSeq(string(procs)) {
		// Zero stands for a process in a namespace that this one can't see.
		if pid, err := strconv.Atoi(field); err == nil && pid > 0 {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
	// With cgroup v1, a frozen process dies only once it is thawed.
	if strings.HasPrefix(dir, cgroupRoot+"/freezer/") {
		_ = os.WriteFile(filepath.Join(dir, "freezer.state"), []byte("THAWED"), 0)
	}
}
