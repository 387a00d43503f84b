package host_test

import (
	"crypto/ed25519"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"skein/internal/cluster"
	"skein/internal/host"
	"skein/internal/manifest"
)

// awkward has what a shell, printf or a line-based protocol would misread.
var awkward = []string{
	"", " ", "two words", "it's", `"quoted"`, "$HOME", "$(echo run)", "`echo run`", `back\slash\`, "*", "~", "a;b|c&d",
	"-n", "%s", "line\nbreak\n", "tab\t", "!bang", "#hash", "é漢", "\xff",
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

// wantError checks an error's words, and whether it is one for the user to mend.
func wantError(t *testing.T, err error, forUser bool, words ...string) {
	t.Helper()
	if err == nil || cluster.IsUserError(err) != forUser {
		t.Fatalf("got %v, want an error with IsUserError %t", err, forUser)
	}
	for _, w := range words {
		if !strings.Contains(err.Error(), w) {
			t.Errorf("%q lacks %q", err, w)
		}
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func output(t *testing.T, sh host.Shell, s host.Script) string {
	t.Helper()
	out, err := sh.Run(t.Context(), s)
	must(t, err)
	return string(out)
}

// newUser keeps the developer's known_hosts and ssh-agent out of a test, and
// returns the path of the known_hosts that takes their place.
func newUser(t *testing.T) string {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("SSH_AUTH_SOCK", "")
	must(t, os.Mkdir(filepath.Join(home, ".ssh"), 0o700))
	return filepath.Join(home, ".ssh", "known_hosts")
}

func newKey(t *testing.T) []byte {
	key, err := host.NewKey()
	must(t, err)
	return key
}

func publicKey(t *testing.T, private []byte) string {
	public, err := host.PublicKey(private)
	must(t, err)
	return public
}

func keyFile(t *testing.T, content []byte) manifest.Ref {
	path := filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(path, content, 0o600))
	return manifest.Ref{File: path}
}

func withPassphrase(t *testing.T, private []byte) []byte {
	key, err := ssh.ParseRawPrivateKey(private)
	must(t, err)
	block, err := ssh.MarshalPrivateKeyWithPassphrase(*key.(*ed25519.PrivateKey), "", []byte("passphrase"))
	must(t, err)
	return pem.EncodeToMemory(block)
}

// startAgent points SSH_AUTH_SOCK at an agent that offers the keys in order.
func startAgent(t *testing.T, keys ...[]byte) {
	ring := agent.NewKeyring()
	for _, private := range keys {
		key, err := ssh.ParseRawPrivateKey(private)
		must(t, err)
		must(t, ring.Add(agent.AddedKey{PrivateKey: key}))
	}
	dir, err := os.MkdirTemp("", "agent") // A test's own folder is too long for a socket.
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	t.Setenv("SSH_AUTH_SOCK", serve(t, "unix", filepath.Join(dir, "socket"), func(c net.Conn) { _ = agent.ServeAgent(ring, c) }).Addr().String())
}

// serve handles each connection and then closes it.
func serve(t *testing.T, network, address string, handle func(net.Conn)) net.Listener {
	l, err := net.Listen(network, address)
	must(t, err)
	t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return l
}
