package bundle

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"skein/internal/cluster"
	"skein/internal/manifest"
)

func TestImportListFind(t *testing.T) {
	cache := t.TempDir()
	if _, err := Find(cache, "1.34.3", "amd64"); !errors.Is(err, cluster.ErrNotFound) {
		t.Fatalf("an empty cache gave %v", err)
	}
	for _, version := range []string{"1.34.3", "1.34.10", "1.33.4"} {
		imported, err := Import(cache, small(t, filepath.Join(t.TempDir(), "any name"), version, "amd64"))
		must(t, err)
		found, err := Find(cache, version, "amd64")
		must(t, err)
		if diff := cmp.Diff(imported, found); diff != "" {
			t.Error(diff)
		}
	}
	must(t, os.WriteFile(filepath.Join(cacheDir(cache), "notes.txt"), []byte("hello"), 0o644))
	list, err := List(cache)
	must(t, err)
	if len(list) != 3 || list[0].Version != "1.34.10" || list[2].Version != "1.33.4" || list[0].ID == list[1].ID {
		t.Errorf("the list is %+v", list)
	}
}

func TestImportRefusesDamageAndKeepsTheOldBundle(t *testing.T) {
	cache := t.TempDir()
	path := small(t, cachePath(cache, "1.34.3", "amd64"), "1.34.3", "amd64")
	good, err := os.ReadFile(path)
	must(t, err)
	swap := func(from, to string) []byte { return bytes.ReplaceAll(good, []byte(from), []byte(to)) }
	for want, data := range map[string][]byte{
		"starts with index.json":                 []byte("plain text"),
		"bin/kubeadm doesn't match its checksum": swap("the program", "the pr0gram"),
		"ends in the middle of images/pause.tar": good[:len(good)-3000],
		"bin/kubeadm is missing":                 good[:bytes.LastIndex(good, []byte("bin/kubeadm"))],
		"has format 9":                           swap(`"format": 1`, `"format": 9`),
		`"../xkubeadm" is malformed`:             swap(`"bin/kubeadm"`, `"../xkubeadm"`),
		"three numbers":                          swap(`"1.34.3"`, `"../../"`),
	} {
		_, err := Import(cache, tempFile(t, data))
		wantUserError(t, err, want)
	}
	_, err = Import(cache, filepath.Join(cache, "absent"))
	wantUserError(t, err, "check the path")
	if now, _ := os.ReadFile(path); !bytes.Equal(now, good) {
		t.Error("the cached bundle changed")
	}
}

func TestResolve(t *testing.T) {
	cache, dir := t.TempDir(), t.TempDir()
	for _, version := range []string{"1.34.3", "1.34.10"} {
		small(t, cachePath(cache, version, "amd64"), version, "amd64")
	}
	own := small(t, filepath.Join(dir, "own.tar"), "1.35.2", "arm64")
	official := func(version string) cluster.Release {
		return cluster.Release{Version: version, Source: manifest.SourceOfficial, ImageRepository: OfficialRepository}
	}
	bundled := func(version, path, repository string) cluster.Release {
		return cluster.Release{Version: version, Source: manifest.SourceBundle, Bundle: path, ImageRepository: repository}
	}
	for _, c := range []struct {
		spec    manifest.Spec
		want    cluster.Release
		refusal string
	}{
		{spec: manifest.Spec{Version: "1.34.3"}, want: bundled("1.34.3", "", LocalRepository)},
		{spec: manifest.Spec{Version: "1.34"}, want: bundled("1.34.10", "", LocalRepository)},
		{spec: manifest.Spec{Version: "1.34.1"}, want: official("1.34.1")},
		{spec: manifest.Spec{Version: "1.37"}, want: official(known["1.37"].newest)},
		{spec: manifest.Spec{Version: "1.34.3", ImageRepository: "r.test/k"}, want: bundled("1.34.3", "", "r.test/k")},
		{spec: manifest.Spec{Version: "1.34.3", Install: manifest.Install{Source: manifest.SourceOfficial}}, want: official("1.34.3")},
		{spec: manifest.Spec{Version: "1.35", Install: manifest.Install{Bundle: "own.tar"}}, want: bundled("1.35.2", own, LocalRepository)},
		{spec: manifest.Spec{Version: "1.34", Install: manifest.Install{Bundle: "own.tar"}}, refusal: "holds Kubernetes 1.35.2"},
		{spec: manifest.Spec{Version: "1.34", Install: manifest.Install{Bundle: "gone.tar"}}, refusal: "gone.tar"},
		{spec: manifest.Spec{Version: "1.33.4", Install: manifest.Install{Source: manifest.SourceBundle}}, refusal: "skein bundle build --version 1.33.4"},
		{spec: manifest.Spec{Version: "1.31.0"}, refusal: "1.32 to 1.37"},
	} {
		got, err := Resolve(cache, dir, c.spec)
		if c.refusal != "" {
			wantUserError(t, err, c.refusal)
		} else if err != nil || got != c.want {
			t.Errorf("%+v gave %+v, %v; want %+v", c.spec, got, err, c.want)
		}
	}
	_, err := For(cache, bundled("1.35.2", own, ""), "amd64")
	wantUserError(t, err, "is for arm64")
}

func TestImageInAnotherRepository(t *testing.T) {
	const official, mirrored Image = "registry.k8s.io/coredns/coredns:v1.12.1", "r.test:5000/k8s/coredns:v1.12.1"
	if there, back := official.In("r.test:5000/k8s"), mirrored.In(OfficialRepository); there != mirrored || back != official {
		t.Errorf("got %s and %s", there, back)
	}
}
