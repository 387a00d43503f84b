package host_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"skein/internal/cluster"
	"skein/internal/host"
	"skein/internal/manifest"
)

// loopback returns a target whose port handle serves, and the port's listener.
func loopback(t *testing.T, handle func(net.Conn)) (host.Target, net.Listener) {
	newUser(t)
	l := serve(t, "tcp", "127.0.0.1:0", handle)
	login := cluster.Login{Host: "127.0.0.1", Port: l.Addr().(*net.TCPAddr).Port, User: "root", ClusterKey: true}
	return host.Target{Access: cluster.Access{Login: login}, ClusterKey: newKey(t)}, l
}

func wantUnreachable(t *testing.T, err error, words ...string) {
	t.Helper()
	wantError(t, err, false, words...)
	if !errors.Is(err, cluster.ErrUnreachable) || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("%v is not just unreachable", err)
	}
}

func TestNewKeysDiffer(t *testing.T) {
	a, b := publicKey(t, newKey(t)), publicKey(t, newKey(t))
	if a == b || !strings.HasPrefix(a, "ssh-ed25519 ") || strings.Contains(a, "\n") {
		t.Errorf("the public keys are %q and %q", a, b)
	}
}

func TestUnusableKeysAreRefusedBeforeDialling(t *testing.T) {
	var dialled atomic.Bool
	target, _ := loopback(t, func(net.Conn) { dialled.Store(true) })
	target.Access.ClusterKey = false
	refused := func(key manifest.Ref, words ...string) {
		t.Helper()
		target.Access.Key = key
		_, err := host.Dial(t.Context(), target)
		wantError(t, err, true, words...)
		if strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q shows the key", err)
		}
	}
	locked := keyFile(t, withPassphrase(t, newKey(t)))
	t.Setenv("TEST_KEY", "s3cret")
	refused(manifest.Ref{Env: "TEST_KEY"}, "the key in $TEST_KEY is not an SSH private key")
	refused(manifest.Ref{File: locked.File + ".missing"}, "no such file")
	refused(keyFile(t, []byte(publicKey(t, newKey(t)))), "not its .pub file")
	refused(manifest.Ref{}, "no key is given", "SSH_AUTH_SOCK is not set")
	refused(locked, locked.File+" has a passphrase", "ssh-add")

	t.Setenv("SSH_AUTH_SOCK", locked.File+".socket")
	refused(manifest.Ref{}, "ssh-agent does not answer")
	startAgent(t)
	refused(manifest.Ref{}, "ssh-agent holds no key")
	startAgent(t, newKey(t))
	refused(locked, "has a passphrase", "ssh-agent holds no key that fits")
	equal(t, "dialled", dialled.Load(), false)
}

func TestNoSSHServer(t *testing.T) {
	target, listener := loopback(t, func(c net.Conn) { fmt.Fprint(c, "HTTP/1.1 400 Bad Request\r\n\r\n") })
	address := listener.Addr().String()
	_, err := host.Dial(t.Context(), target)
	wantUnreachable(t, err, address+" is unreachable")

	listener.Close()
	_, err = host.Dial(t.Context(), target)
	wantUnreachable(t, err, address, "connection refused")

	target.Access.Bastion = new(target.Access.Login)
	_, err = host.Dial(t.Context(), target)
	wantUnreachable(t, err, "bastion: "+address)
}

func TestCancellingEndsASilentHandshake(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	hungUp := make(chan struct{})
	target, _ := loopback(t, func(c net.Conn) {
		_, _ = c.Read(make([]byte, 1))
		cancel()
		_, _ = io.Copy(io.Discard, c)
		close(hungUp)
	})
	if _, err := host.Dial(ctx, target); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	<-hungUp
}

func TestAPoolKeepsNoFailure(t *testing.T) {
	var dials atomic.Int32
	target, _ := loopback(t, func(net.Conn) { dials.Add(1) })
	var pool host.Pool
	for range 2 {
		_, err := pool.Get(t.Context(), target)
		wantUnreachable(t, err)
	}
	equal(t, "dials", dials.Load(), 2)
	must(t, pool.Close())
	_, err := pool.Get(t.Context(), target)
	wantError(t, err, false, "closed")
}
