package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"skein/internal/cluster"
)

func cacheDir(cache string) string { return filepath.Join(cache, "bundles") }

func cachePath(cache, version, arch string) string {
	return filepath.Join(cacheDir(cache), "kubernetes-"+version+"-"+arch+".tar")
}

// Find returns the cached bundle of an exact version. If there is none, the
// error wraps cluster.ErrNotFound and says how to get one.
func Find(cache, version, arch string) (Info, error) {
	path := cachePath(cache, version, arch)
	b, err := Open(path)
	switch {
	case errors.Is(err, cluster.ErrNotFound):
		return Info{}, notCached(cache, version, version+" for "+arch)
	case err == nil && (b.Version != version || b.Arch != arch):
		return Info{}, damaged(path, fmt.Errorf("it holds Kubernetes %s for %s", b.Version, b.Arch))
	}
	return b, err
}

func notCached(cache, version, what string) error {
	return cluster.NeedsUser(fmt.Errorf("bundle of Kubernetes %s: %w in %s", what, cluster.ErrNotFound, cacheDir(cache)),
		"run `skein bundle build --version %s` or `skein bundle import FILE` (in a checkout, `make bundle VERSION=%[1]s`)", version)
}

// List returns the cache's bundles, newest version first. It leaves out files
// that aren't bundles.
func List(cache string) ([]Info, error) {
	entries, err := os.ReadDir(cacheDir(cache))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var found []Info
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), ".") {
			continue
		}
		if b, err := Open(filepath.Join(cacheDir(cache), e.Name())); err == nil && b.Path == cachePath(cache, b.Version, b.Arch) {
			found = append(found, b)
		}
	}
	slices.SortFunc(found, func(a, b Info) int {
		return cmp.Or(compareVersions(b.Version, a.Version), cmp.Compare(a.Arch, b.Arch))
	})
	return found, nil
}

// Import verifies a bundle and copies it into the cache, in place of any other
// of the same version and architecture.
func Import(cache, file string) (Info, error) {
	b, err := openNamed(file)
	if err != nil {
		return Info{}, err
	}
	if err := b.Verify(); err != nil {
		return Info{}, err
	}
	path := cachePath(cache, b.Version, b.Arch)
	if err := writeAtomically(path, func(w io.Writer) error { return copyFile(w, file) }); err != nil {
		return Info{}, err
	}
	return Open(path)
}

// openNamed opens a bundle whose path the user gave.
func openNamed(path string) (Info, error) {
	b, err := Open(path)
	if err != nil && !cluster.IsUserError(err) {
		err = cluster.NeedsUser(err, "check the path, or make a bundle with `skein bundle build`")
	}
	return b, err
}

func writeAtomically(path string, write func(io.Writer) error) (err error) {
	dir := filepath.Dir(path)
	defer func() { err = explainFullDisk(err, dir) }()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	removeAbandoned(dir)
	f, err := os.CreateTemp(dir, scratchPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	if err := write(f); err != nil {
		return err
	}
	if err := errors.Join(f.Chmod(0o644), f.Sync()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

// scratchPrefix starts the names of work in progress.
const scratchPrefix = ".skein-partial-"

// removeAbandoned frees the space of work that was killed over a day ago.
func removeAbandoned(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if stat, err := e.Info(); err == nil && strings.HasPrefix(e.Name(), scratchPrefix) && time.Since(stat.ModTime()) > 24*time.Hour {
			_ = os.RemoveAll(filepath.Join(dir, e.Name()))
		}
	}
}

func explainFullDisk(err error, dir string) error {
	if errors.Is(err, syscall.ENOSPC) && !cluster.IsUserError(err) {
		return cluster.NeedsUser(err, "free 2 GiB in %s, or point SKEIN_CACHE at another disk", dir)
	}
	return err
}

func copyFile(w io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, f)
	return err
}
