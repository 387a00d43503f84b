//go:build machines

package host_test

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"skein/internal/cluster"
	"skein/internal/host"
	"skein/internal/manifest"
	"skein/test/rig"
)

// site is two machines with a real sshd. back listens on another port.
type site struct {
	*rig.Rig
	front, back *rig.Machine
	key         []byte
}

func TestOverSSH(t *testing.T) {
	r := rig.New(t)
	s := site{Rig: r, front: r.Bare(t, "front"), back: r.Bare(t, "back")}
	var err error
	s.key, err = os.ReadFile(r.KeyFile)
	must(t, err)
	s.front.AddSudoUser(t, "admin")
	s.front.AddUser(t, "asked")
	s.back.MoveSSH(t, 2222)
	newUser(t)

	t.Run("keys", s.keys)
	t.Run("users", s.users)
	t.Run("host keys", s.hostKeys)
	t.Run("bastion", s.bastion)
	for _, user := range []string{"root", "admin"} {
		t.Run("scripts as "+user, func(t *testing.T) {
			conn := dial(t, s.as(user))
			checkShell(t, conn, strings.TrimSpace(output(t, conn, host.Script{Text: "mktemp -d"})))
		})
		t.Run("commands as "+user, func(t *testing.T) { checkCommands(t, dial(t, s.as(user))) })
	}
	t.Run("secrets", s.secrets)
	t.Run("tunnels", s.tunnels)
	t.Run("a strict sshd", s.strictServer)
	t.Run("a power cut", s.powerCut)
}

func (s site) as(user string) host.Target {
	target := host.Target{Access: s.front.Access}
	target.Access.User = user
	return target
}

func dial(t *testing.T, target host.Target) *host.Conn {
	t.Helper()
	conn, err := host.Dial(t.Context(), target)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func wantRootOn(t *testing.T, target host.Target, machine string) {
	t.Helper()
	equal(t, "login", output(t, dial(t, target), host.Script{Text: "echo $EUID $HOME $HOSTNAME"}), "0 /root "+machine+"\n")
}

func wantRefused(t *testing.T, target host.Target, words ...string) error {
	t.Helper()
	_, err := host.Dial(t.Context(), target)
	wantError(t, err, true, words...)
	return err
}

func (s site) keys(t *testing.T) {
	with := func(key manifest.Ref) host.Target {
		target := s.as("root")
		target.Access.Key = key
		return target
	}
	t.Run("a file", func(t *testing.T) { wantRootOn(t, with(keyFile(t, s.key)), "front") })
	t.Run("a variable, saved on Windows", func(t *testing.T) {
		t.Setenv("TEST_KEY", "\ufeff"+string(bytes.ReplaceAll(s.key, []byte("\n"), []byte("\r\n"))))
		wantRootOn(t, with(manifest.Ref{Env: "TEST_KEY"}), "front")
	})
	t.Run("RSA in PEM form", func(t *testing.T) {
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		must(t, err)
		private := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
		s.front.Run(t, "echo "+host.Quote(publicKey(t, private))+" >>/root/.ssh/authorized_keys")
		wantRootOn(t, with(keyFile(t, private)), "front")
	})
	t.Run("the cluster's", func(t *testing.T) {
		target := with(manifest.Ref{})
		target.Access.ClusterKey, target.ClusterKey = true, s.key
		wantRootOn(t, target, "front")
	})
	t.Run("a wrong one", func(t *testing.T) {
		wrong := keyFile(t, newKey(t))
		if err := wantRefused(t, with(wrong), wrong.File, "authorized_keys"); !errors.Is(err, cluster.ErrDenied) {
			t.Errorf("%v is not a denial", err)
		}
	})
	t.Run("ssh-agent", func(t *testing.T) {
		startAgent(t, newKey(t), s.key)
		wantRootOn(t, with(manifest.Ref{}), "front")
	})
	t.Run("a passphrase, and an agent with more keys than sshd will try", func(t *testing.T) {
		locked := with(keyFile(t, withPassphrase(t, s.key)))
		_ = wantRefused(t, locked, "has a passphrase", "ssh-add")
		var keys [][]byte
		for range 8 {
			keys = append(keys, newKey(t))
		}
		startAgent(t, append(keys, s.key)...)
		_ = wantRefused(t, with(manifest.Ref{}), "set the host's key in the manifest")
		wantRootOn(t, locked, "front")
	})
}

func (s site) users(t *testing.T) {
	wantRootOn(t, s.as("admin"), "front")
	_ = wantRefused(t, s.as("stranger"), "for the user stranger")

	s.front.AddSudoUser(t, "plain")
	s.front.Run(t, "usermod --shell /bin/dash plain")
	wantRootOn(t, s.as("plain"), "front")

	conn := dial(t, s.as("asked"))
	_, err := conn.Run(t.Context(), host.Script{})
	wantError(t, err, true, "a password is required", "asked ALL=(ALL) NOPASSWD: ALL")
	_, err = conn.Interact(t.Context(), host.Session{Command: []string{"true"}})
	wantError(t, err, true, "NOPASSWD")

	s.front.Run(t, "usermod --shell /usr/sbin/nologin plain")
	_, err = dial(t, s.as("plain")).Run(t.Context(), host.Script{})
	wantError(t, err, true, "not available", "a user who has a shell")
}

func (s site) hostKeys(t *testing.T) {
	knownHosts := newUser(t)
	target := host.Target{Access: s.back.Access}
	target.Access.HostKey = ""
	target.Pins = dial(t, target).Pins()
	equal(t, "pins at first contact", target.Pins, cluster.Pins{Host: s.back.HostKey})
	wantRootOn(t, target, "back")

	// Of a host's several keys, the one that known_hosts has is asked for.
	ecdsa := s.back.Run(t, "ssh-keygen -q -t ecdsa -N '' -C '' -f /etc/ssh/second; cut -d ' ' -f 1,2 /etc/ssh/second.pub")
	s.back.ConfigureSSH(t, "HostKey /etc/ssh/second")
	unpinned := host.Target{Access: target.Access}
	list := func(key string) {
		must(t, os.WriteFile(knownHosts, fmt.Appendf(nil, "[%s]:2222 %s", s.back.Address, key), 0o600))
	}
	list(ecdsa)
	equal(t, "the pin from known_hosts", dial(t, unpinned).Pins().Host, strings.TrimSpace(ecdsa))

	// The host is reinstalled.
	old := s.back.HostKey
	s.back.HostKey = strings.TrimSpace(s.back.Run(t, `key=/etc/ssh/ssh_host_ed25519_key
rm $key; ssh-keygen -q -t ed25519 -N '' -C '' -f $key; cut -d ' ' -f 1,2 $key.pub`))
	s.back.ConfigureSSH(t, "")
	_ = wantRefused(t, target, "the one pinned at first contact", "as hostKey in the manifest")
	_ = wantRefused(t, host.Target{Access: s.back.Access}, "its hostKey in the manifest")
	list(old)
	_ = wantRefused(t, unpinned, knownHosts, "ssh-keygen -R")
	s.back.Access.HostKey, target.Access.HostKey = s.back.HostKey, s.back.HostKey
	wantRootOn(t, target, "back")

	onlyECDSA := s.as("root")
	onlyECDSA.Access.HostKey = ecdsa
	_ = wantRefused(t, onlyECDSA, "the host key of "+s.front.Address)
}

func (s site) bastion(t *testing.T) {
	// The bastion's user needs no sudo.
	through := func(change func(*host.Target)) host.Target {
		target := host.Target{Access: s.back.Access}
		target.Access.Bastion = new(s.as("asked").Access.Login)
		target.Access.Bastion.HostKey = ""
		change(&target)
		return target
	}
	conn := dial(t, through(func(*host.Target) {}))
	equal(t, "pins", conn.Pins(), cluster.Pins{Host: s.back.HostKey, Bastion: s.front.HostKey})
	equal(t, "route", output(t, conn, host.Script{Text: "echo $HOSTNAME ${SSH_CLIENT%% *}"}), "back "+s.front.Address+"\n")

	_ = wantRefused(t, through(func(to *host.Target) { to.Pins.Bastion = s.back.HostKey }), "bastion: the host key of "+s.front.Address)
	_ = wantRefused(t, through(func(to *host.Target) { to.Access.HostKey = s.front.HostKey }), "the host key of "+s.back.Address)
	_ = wantRefused(t, through(func(to *host.Target) { to.Access.Bastion.Key = keyFile(t, newKey(t)) }), "bastion: ", "refused")
	_, err := host.Dial(t.Context(), through(func(to *host.Target) { to.Access.Port = 22 }))
	wantUnreachable(t, err, net.JoinHostPort(s.back.Address, "22"), "refused")
}
