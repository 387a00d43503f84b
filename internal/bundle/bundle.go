// Package bundle builds, keeps and reads bundles: archives that hold every
// program and image that a host needs for one Kubernetes version.
//
// A bundle is an uncompressed tar file of regular files. The first, index.json,
// gives the size and SHA-256 of the others, so its own checksum identifies the
// content and is cheap to read. A bundle enters the cache whole or not at all.
// Only Build, and only when asked for official releases, uses the network.
package bundle

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"skein/internal/cluster"
)

const (
	// Root is where a host keeps a bundle's files. Launchers name it.
	Root = "/opt/skein"
	// LocalRepository names images built from programs on disk. It can't resolve,
	// so nothing is ever pulled in their place.
	LocalRepository = "skein.invalid"

	format       = 1
	indexName    = "index.json"
	maxIndexSize = 1 << 20
)

// Info describes a bundle on disk.
type Info struct {
	Path string `json:"path"`
	// ID is the SHA-256 of the index, in hex: equal IDs mean equal content.
	ID   string `json:"id"`
	Size int64  `json:"size"`
	Index
}

// Index is a bundle's table of contents.
type Index struct {
	Format  int    `json:"format"`
	Version string `json:"version"`
	Arch    string `json:"arch"`
	// Containerd is that program's version, as in 2.3.8.
	Containerd      string  `json:"containerd"`
	ImageRepository string  `json:"imageRepository"`
	Images          []Image `json:"images"`
	Files           []File  `json:"files"`
}

// File is one member of a bundle.
type File struct {
	// Path is relative to Root.
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

var (
	validPath    = regexp.MustCompile(`^(bin|cni|images|lib|lib/xtables|libexec|loaders)/[A-Za-z0-9][\w.+-]*$`)
	validSum     = regexp.MustCompile(`^[0-9a-f]{64}$`)
	validVersion = regexp.MustCompile(`^\d{1,3}\.\d{1,3}\.\d{1,3}$`)
)

// Open reads a bundle's index, and none of its files.
func Open(path string) (Info, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Info{}, fmt.Errorf("bundle %s: %w", path, cluster.ErrNotFound)
	}
	if err != nil {
		return Info{}, err
	}
	defer f.Close()
	stat, err := f.Stat()
	if err != nil {
		return Info{}, err
	}
	info := Info{Path: path, Size: stat.Size()}
	if info.Index, info.ID, err = readIndex(tar.NewReader(f)); err != nil {
		return Info{}, damaged(path, err)
	}
	return info, nil
}

func damaged(path string, err error) error {
	return cluster.NeedsUser(fmt.Errorf("%s is not a usable bundle: %w", path, err),
		"copy it again, or make a new one with `skein bundle build`")
}

func readIndex(r *tar.Reader) (index Index, id string, err error) {
	if h, err := r.Next(); err != nil || h.Name != indexName || h.Size > maxIndexSize {
		return index, "", errors.New("it is not an uncompressed tar file that starts with " + indexName)
	}
	data, err := io.ReadAll(r)
	if err == nil {
		err = json.Unmarshal(data, &index)
	}
	if err != nil {
		return index, "", fmt.Errorf("read %s: %w", indexName, err)
	}
	sum := sha256.Sum256(data)
	return index, hex.EncodeToString(sum[:]), index.check()
}

// check makes sure of all that later becomes a path or a word of a script.
func (x Index) check() error {
	switch {
	case x.Format != format:
		return fmt.Errorf("it has format %d, and this skein reads format %d", x.Format, format)
	case !validVersion.MatchString(x.Version) || !validVersion.MatchString(x.Containerd):
		return fmt.Errorf("its versions, %q and %q, must each have three numbers", x.Version, x.Containerd)
	case !slices.Contains(arches, x.Arch):
		return fmt.Errorf("its architecture, %q, is not amd64 or arm64", x.Arch)
	case x.ImageRepository == "" || Sandbox(x.Images) == "":
		return errors.New("it has no pause image")
	}
	paths := map[string]bool{}
	for _, f := range x.Files {
		if !validPath.MatchString(f.Path) || !validSum.MatchString(f.SHA256) || f.Size < 0 || paths[f.Path] {
			return fmt.Errorf("its entry for %q is malformed", f.Path)
		}
		paths[f.Path] = true
	}
	for _, image := range x.Images {
		if !validImage.MatchString(string(image)) || !paths[image.Path()] {
			return fmt.Errorf("it lacks the image %q", image)
		}
	}
	return nil
}

// Extract writes some of the bundle's files to w as a tar stream. It leaves
// their checksums to the receiver.
func (b Info) Extract(w io.Writer, files []File) error {
	out := tar.NewWriter(w)
	buffer := make([]byte, 1<<20)
	err := b.walk(func(f File, content io.Reader) error {
		if !slices.Contains(files, f) {
			return nil
		}
		if err := out.WriteHeader(header(f.Path, f.Size)); err != nil {
			return err
		}
		_, err := io.CopyBuffer(out, content, buffer)
		return err
	})
	if err != nil {
		return err
	}
	return out.Close()
}

// Verify reads the whole bundle and compares each file with its checksum.
func (b Info) Verify() error {
	return b.walk(func(f File, content io.Reader) error {
		sum, _, err := checksum(content)
		if err == nil && sum != f.SHA256 {
			return damaged(b.Path, fmt.Errorf("%s doesn't match its checksum", f.Path))
		}
		return err
	})
}

// walk visits the files, which must be those of the index, in its order.
func (b Info) walk(visit func(File, io.Reader) error) error {
	file, err := os.Open(b.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	r := tar.NewReader(file)
	if _, id, err := readIndex(r); err != nil || id != b.ID {
		return fmt.Errorf("%s was replaced while in use", b.Path)
	}
	for _, f := range b.Files {
		h, err := r.Next()
		if err != nil || h.Name != f.Path || h.Size != f.Size || h.Typeflag != tar.TypeReg {
			return damaged(b.Path, fmt.Errorf("%s is missing", f.Path))
		}
		if err := visit(f, r); errors.Is(err, io.ErrUnexpectedEOF) {
			return damaged(b.Path, fmt.Errorf("it ends in the middle of %s", f.Path))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// header leaves out times and owners, so that equal content gives equal bytes.
func header(path string, size int64) *tar.Header {
	h := &tar.Header{Typeflag: tar.TypeReg, Name: path, Size: size, Mode: 0o755}
	if path == indexName || strings.HasPrefix(path, "images/") {
		h.Mode = 0o644
	}
	return h
}

func checksum(r io.Reader) (sum string, size int64, err error) {
	h := sha256.New()
	size, err = io.Copy(h, r)
	return hex.EncodeToString(h.Sum(nil)), size, err
}
