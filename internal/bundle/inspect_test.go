package bundle

import (
	"bytes"
	"compress/gzip"
	"slices"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func zip(t *testing.T, data []byte) []byte {
	t.Helper()
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := w.Write(data)
	must(t, err)
	must(t, w.Close())
	return b.Bytes()
}

func TestInspectImage(t *testing.T) {
	image, err := random.Image(4096, 2)
	must(t, err)
	var docker, oci, untagged bytes.Buffer
	must(t, tarball.Write(name.MustParseReference("shop:7"), image, &docker))
	must(t, writeOCI(&oci, "r.test:5000/team/shop:7", image))
	must(t, writeOCI(&untagged, "", image))

	for want, data := range map[string][]byte{"docker.io/library/shop:7": docker.Bytes(), "r.test:5000/team/shop:7": oci.Bytes()} {
		for _, form := range [][]byte{data, zip(t, data)} {
			if tags, err := InspectImage(tempFile(t, form)); err != nil || !slices.Equal(tags, []string{want}) {
				t.Errorf("got %q, %v; want %s", tags, err, want)
			}
			var copied bytes.Buffer
			if _, err := CopyImage(&copied, bytes.NewReader(form)); err != nil || !bytes.Equal(copied.Bytes(), data) {
				t.Errorf("the copy of %s differs, or failed: %v", want, err)
			}
		}
	}

	const other = "not a Docker or OCI image archive"
	zipped := zip(t, docker.Bytes())
	for _, c := range []struct {
		data []byte
		want string
	}{
		{nil, other},
		{[]byte("FROM scratch"), other},
		{zip(t, []byte("FROM scratch")), other},
		{archive(t, "etc/passwd", "root"), other},
		{archive(t, "manifest.json", `{"name": "a web app"}`), other},
		{archive(t, "manifest.json", `[{"Config": "c", "RepoTags": ["a:1"], "Layers": ["l"]}]`, "c", "{}"), `lacks its part "l"`},
		{archive(t, "manifest.json", `[{"Config": "c", "RepoTags": ["a b"]}]`, "c", "{}"), "is not valid"},
		{untagged.Bytes(), "no name and tag"},
		{docker.Bytes()[:docker.Len()/2|1], "cut short"},
		{zipped[:len(zipped)-4], "cut short"},
	} {
		_, err := InspectImage(tempFile(t, c.data))
		wantUserError(t, err, c.want)
	}
	_, err = InspectImage(t.TempDir())
	wantUserError(t, err, other)
}
