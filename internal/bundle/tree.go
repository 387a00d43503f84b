package bundle

import (
	"debug/elf"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"skein/internal/cluster"
)

// platforms gives each architecture's ELF machine and Debian's name for it.
var platforms = map[string]struct {
	machine elf.Machine
	triplet string
}{
	"amd64": {elf.EM_X86_64, "x86_64-linux-gnu"},
	"arm64": {elf.EM_AARCH64, "aarch64-linux-gnu"},
}

// trees finds programs and libraries in folders, each of which may be a plain
// folder of programs, a prefix or a root file system. Earlier ones win.
type trees struct {
	roots []string
	arch  string
}

var programDirs = []string{".", "bin", "sbin", "usr/local/bin", "usr/local/sbin", "usr/bin", "usr/sbin", "opt/cni/bin", "usr/lib/cni"}

func (t trees) libraryDirs() []string {
	triplet := platforms[t.arch].triplet
	return []string{"usr/lib/" + triplet, "lib/" + triplet, "usr/lib64", "lib64", "usr/lib", "lib"}
}

func search(roots, dirs []string, name string) (string, bool) {
	for _, root := range roots {
		for _, dir := range dirs {
			if file, ok := follow(root, path.Join(dir, name)); ok {
				return file, true
			}
		}
	}
	return "", false
}

// follow resolves links to a regular file. An absolute link is tried within
// root first, as a root file system means it.
func follow(root, name string) (string, bool) {
	file := filepath.Join(root, name)
	for range 20 {
		target, err := os.Readlink(file)
		if err != nil {
			stat, err := os.Stat(file)
			return file, err == nil && stat.Mode().IsRegular()
		}
		if !filepath.IsAbs(target) {
			dir, _ := filepath.EvalSymlinks(filepath.Dir(file))
			file = filepath.Join(dir, target)
		} else if file = filepath.Join(root, target); !exists(file) {
			file = target
		}
	}
	return "", false
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (t trees) program(name string) (binary, error) {
	file, ok := search(t.roots, programDirs, name)
	if !ok {
		return binary{}, fmt.Errorf("%s: %w", name, cluster.ErrNotFound)
	}
	return t.inspect(file)
}

// libraries adds to found, by name, all that b loads, the loader included.
// What the folders lack is taken from this computer.
func (t trees) libraries(b binary, found map[string]string) error {
	names := b.needs
	if b.loader != "" {
		names = append([]string{path.Base(b.loader)}, names...)
	}
	for _, name := range names {
		if found[name] != "" {
			continue
		}
		file, ok := search(t.roots, t.libraryDirs(), name)
		if !ok {
			file, ok = search([]string{"/"}, t.libraryDirs(), name)
		}
		if !ok {
			return cluster.NeedsUser(fmt.Errorf("%s needs %s, which is nowhere to be found", b.file, name), "add a root file system that has it to --from")
		}
		found[name] = file
		library, err := t.inspect(file)
		if err != nil {
			return err
		}
		if err := t.libraries(library, found); err != nil {
			return err
		}
	}
	return nil
}
