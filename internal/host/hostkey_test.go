package host

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"skein/internal/cluster"
)

func newHostKey(t *testing.T) ssh.PublicKey {
	private, err := NewKey()
	if err != nil {
		t.Fatal(err)
	}
	signer, err := ssh.ParsePrivateKey(private)
	if err != nil {
		t.Fatal(err)
	}
	return signer.PublicKey()
}

func TestWhichHostKeyIsTrusted(t *testing.T) {
	keyA, keyB := newHostKey(t), newHostKey(t)
	a, b := authorized(keyA), authorized(keyB)
	for _, c := range []struct {
		name                     string
		hostKey, pin, knownHosts string
		port                     int
		provided                 bool
		// accepted lists which of the keys a and b get in.
		accepted, remedy string
	}{
		{name: "first contact", accepted: "ab"},
		{name: "hostKey over all else", hostKey: a + " a comment", pin: b, knownHosts: "r1 " + b, accepted: "a", remedy: "correct hostKey"},
		{name: "a pin over known_hosts", pin: a, knownHosts: "r1 " + b, accepted: "a", remedy: "as hostKey in the manifest"},
		{name: "a provider's report", hostKey: a, provided: true, accepted: "a", remedy: "replace the machine"},
		{name: "a provider's machine at a reused address", knownHosts: "r1 " + a, provided: true, accepted: "ab"},
		{name: "known_hosts", knownHosts: "r0,r1 " + a, accepted: "a", remedy: "ssh-keygen -R 'r1'"},
		{name: "a hashed name", knownHosts: knownhosts.HashHostname("r1") + " " + a, accepted: "a"},
		{name: "another port", port: 2222, knownHosts: "r1 " + b + "\n[r1]:2222 " + a, accepted: "a", remedy: "'[r1]:2222'"},
		{name: "other hosts only", knownHosts: "r2 " + a, accepted: "ab"},
		{name: "a revoked key", knownHosts: "@revoked * " + b, accepted: "a"},
		{name: "a malformed line, and CRLF", knownHosts: "r2 ssh-ed25519 !!\r\n# note\r\nr1 " + a + "\r\n", accepted: "a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), ".ssh")
			t.Setenv("HOME", filepath.Dir(dir))
			if c.knownHosts != "" {
				if os.Mkdir(dir, 0o700) != nil || os.WriteFile(dir+"/known_hosts", []byte(c.knownHosts), 0o600) != nil {
					t.Fatal("can't write known_hosts")
				}
			}
			login := cluster.Login{Host: "r1", Port: max(22, c.port), HostKey: c.hostKey, ClusterKey: c.provided}
			trust, err := trustFor(login, c.pin)
			if err != nil {
				t.Fatal(err)
			}
			accepted := ""
			for i, key := range []ssh.PublicKey{keyA, keyB} {
				if trust.accepts(key) {
					accepted += "ab"[i : i+1]
				}
			}
			if accepted != c.accepted {
				t.Errorf("accepted %q, want %q", accepted, c.accepted)
			}
			err = trust.mismatch(address(login), keyB)
			if !cluster.IsUserError(err) || !strings.Contains(err.Error(), c.remedy) || !strings.Contains(err.Error(), ssh.FingerprintSHA256(keyB)) {
				t.Errorf("a mismatch reads %q", err)
			}
		})
	}
}

func TestAMalformedPinTrustsNothing(t *testing.T) {
	if _, err := trustFor(cluster.Login{Host: "r1", Port: 22}, "ssh-ed25519 AAAA"); !cluster.IsUserError(err) {
		t.Errorf("got %v", err)
	}
}
