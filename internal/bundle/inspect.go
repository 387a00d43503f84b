package bundle

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"skein/internal/cluster"
)

const maxListingSize = 4 << 20

var errNotAnImage = errors.New("it is not a Docker or OCI image archive")

func cutShort(err error) error { return fmt.Errorf("the archive is damaged or cut short: %w", err) }

// InspectImage returns the tags in a Docker or OCI archive, gzipped or not, as
// containerd will spell them. It refuses any other file, and an archive with no
// tag, since no pod could name its image.
func InspectImage(path string) (tags []string, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, cluster.NeedsUser(err, "check the path")
	}
	defer f.Close()
	if tags, err = CopyImage(io.Discard, f); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return tags, nil
}

// CopyImage is InspectImage for a stream, which it copies to w uncompressed.
func CopyImage(w io.Writer, archive io.Reader) (tags []string, err error) {
	const remedy = "make one with `docker save IMAGE:TAG -o FILE` or `podman save`"
	buffered := bufio.NewReaderSize(archive, 1<<20)
	archive = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		if archive, err = gzip.NewReader(buffered); err != nil {
			return nil, cluster.NeedsUser(errNotAnImage, remedy)
		}
	}
	out := bufio.NewWriterSize(w, 1<<20)
	archive = io.TeeReader(archive, out)
	l, err := readListing(tar.NewReader(archive))
	if err == nil {
		if _, err = io.Copy(io.Discard, archive); err != nil { // gzip's checksum comes last
			err = cutShort(err)
		}
	}
	if err := out.Flush(); err != nil {
		return nil, err
	}
	if err == nil {
		tags, err = l.tags()
	}
	if err != nil {
		return nil, cluster.NeedsUser(err, remedy)
	}
	return tags, nil
}

// listing is what an image archive says of itself.
type listing struct {
	files       map[string]bool
	docker, oci []byte
}

func readListing(r *tar.Reader) (listing, error) {
	l := listing{files: map[string]bool{}}
	for {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return l, nil
		}
		if err == nil {
			l.files[path.Clean(h.Name)] = true
			switch path.Clean(h.Name) {
			case "manifest.json":
				l.docker, err = io.ReadAll(io.LimitReader(r, maxListingSize))
			case "index.json":
				l.oci, err = io.ReadAll(io.LimitReader(r, maxListingSize))
			}
		}
		if err != nil && len(l.files) == 0 {
			return l, errNotAnImage
		} else if err != nil {
			return l, cutShort(err)
		}
	}
}

// tags prefers the OCI index where there are both, as containerd does.
func (l listing) tags() ([]string, error) {
	var tags, parts []string
	var index v1.IndexManifest
	var images []struct {
		Config           string
		RepoTags, Layers []string
	}
	switch {
	case l.files["oci-layout"] && json.Unmarshal(l.oci, &index) == nil:
		for _, m := range index.Manifests {
			parts = append(parts, blobPath(m.Digest))
			// The standard annotation may hold a whole name, or only what follows the colon.
			tag := cmp.Or(m.Annotations[nameAnnotation], m.Annotations["org.opencontainers.image.ref.name"])
			if strings.ContainsAny(tag, "/:") {
				tags = append(tags, tag)
			}
		}
	case json.Unmarshal(l.docker, &images) == nil:
		for _, image := range images {
			parts = append(append(parts, image.Config), image.Layers...)
			tags = append(tags, image.RepoTags...)
		}
	}
	if len(parts) == 0 {
		return nil, errNotAnImage
	}
	for _, part := range parts {
		if !l.files[path.Clean(part)] {
			return nil, fmt.Errorf("the archive lacks its part %q", part)
		}
	}
	if len(tags) == 0 {
		return nil, errors.New("the archive's image has no name and tag, so no pod could use it")
	}
	for i, tag := range tags {
		ref, err := name.ParseReference(tag)
		if err != nil {
			return nil, fmt.Errorf("the archive's tag %q is not valid", tag)
		}
		tags[i] = ref.Name()
		if rest, ok := strings.CutPrefix(tags[i], name.DefaultRegistry+"/"); ok {
			tags[i] = "docker.io/" + rest
		}
	}
	slices.Sort(tags)
	return slices.Compact(tags), nil
}
