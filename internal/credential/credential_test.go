package credential_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"skein/internal/cluster"
	"skein/internal/credential"
	"skein/internal/manifest"
)

func TestPath(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	for path, want := range map[string]string{
		"": "", "key": "/shop/key", "../key": "/key", "/etc/key": "/etc/key", "~/.ssh/key": "/home/me/.ssh/key", "~key": "/shop/~key",
	} {
		if got := credential.Path("/shop", path); got != want {
			t.Errorf("Path of %q is %q, want %q", path, got, want)
		}
	}
}

// stored returns both kinds of reference to a value, and the folder of the file.
func stored(t *testing.T, value string) (dir string, refs []manifest.Ref) {
	dir = t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "token"), []byte(value), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TEST_TOKEN", value)
	return dir, []manifest.Ref{{File: "token"}, {Env: "TEST_TOKEN"}}
}

func TestReadTakesOffOnlyWhatEditorsAdd(t *testing.T) {
	for value, want := range map[string]string{
		"s3cret":               "s3cret",
		"s3cret\n\n":           "s3cret",
		"\ufeffone\r\ntwo\r\n": "one\ntwo",
		" s3 $cret\t \n":       " s3 $cret\t ",
	} {
		dir, refs := stored(t, value)
		for _, ref := range refs {
			if got, err := credential.Read(dir, ref); string(got) != want || err != nil {
				t.Errorf("%q in %+v reads as %q, %v", value, ref, got, err)
			}
		}
	}
	if got, err := credential.Read("", manifest.Ref{}); got != nil || err != nil {
		t.Errorf("no reference reads as %q, %v", got, err)
	}
}

func TestReadNamesTheReferenceAndNeverTheValue(t *testing.T) {
	refused := func(dir string, ref manifest.Ref, want string) {
		t.Helper()
		got, err := credential.Read(dir, ref)
		if got != nil || !cluster.IsUserError(err) || !strings.Contains(err.Error(), want) ||
			!strings.Contains(err.Error(), ref.File+ref.Env) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%+v gave %d bytes and %v, want a user's error with %q", ref, len(got), err, want)
		}
	}
	for _, blank := range []string{"", "\r\n"} {
		dir, refs := stored(t, blank)
		refused(dir, refs[0], "is empty")
		refused(dir, refs[1], "is empty or not set")
	}
	dir, refs := stored(t, strings.Repeat("s3cret", credential.MaxSize/6+1))
	refused(dir, refs[0], "too large")
	refused(dir, manifest.Ref{File: "missing"}, "no such file")
	refused("", manifest.Ref{File: dir}, "is a directory")
}
