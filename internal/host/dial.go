package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"skein/internal/cluster"
)

const (
	dialTimeout      = 5 * time.Second
	handshakeTimeout = 15 * time.Second
)

// Target is a machine to log in to.
type Target struct {
	Access cluster.Access
	// Pins are the host keys that an earlier connection saw, if there was one.
	Pins cluster.Pins
	// ClusterKey is the private key for logins that ask for the cluster's.
	ClusterKey []byte
}

// Dial logs in. Each hop's host key must be the login's HostKey, else its pin,
// else one that ~/.ssh/known_hosts lists for it; a host that none of these knows
// is trusted at this first contact, and the caller should save Pins.
//
// A refused or unusable key and a wrong host key give a cluster.UserError, and
// a failure to connect wraps cluster.ErrUnreachable. The connection outlives ctx.
func Dial(ctx context.Context, t Target) (*Conn, error) {
	var pins cluster.Pins
	var socket net.Conn
	direct := func(ctx context.Context, addr string) (conn net.Conn, err error) {
		socket, err = DialLink(ctx, t.Access.Link, addr)
		return socket, err
	}
	connect := direct
	hangUp := func() {
		if socket != nil {
			socket.Close()
		}
	}
	if b := t.Access.Bastion; b != nil {
		bastion, err := login(ctx, *b, t.Pins.Bastion, t.ClusterKey, direct, hangUp)
		if err != nil {
			return nil, fmt.Errorf("bastion: %w", err)
		}
		pins.Bastion = bastion.hostKey
		connect = func(ctx context.Context, addr string) (net.Conn, error) {
			conn, err := bastion.client.DialContext(ctx, "tcp", addr)
			return conn, explainForwarding(err, "the bastion "+address(*b))
		}
	}
	machine, err := login(ctx, t.Access.Login, t.Pins.Host, t.ClusterKey, connect, hangUp)
	if err != nil {
		hangUp()
		return nil, err
	}
	pins.Host = machine.hostKey
	return newConn(machine, t.Access.Login, pins, hangUp), nil
}

// DialLink opens a TCP connection that can leave only through the named network
// interface, or through any if link is empty.
func DialLink(ctx context.Context, link, addr string) (net.Conn, error) {
	var d net.Dialer
	if link != "" {
		d.Control = bindTo(link)
	}
	return d.DialContext(ctx, "tcp", addr)
}

// hop is one finished login.
type hop struct {
	client  *ssh.Client
	wire    *wire
	hostKey string
}

// login makes one hop. hangUp closes the socket beneath all hops, which is the
// one sure way to end a handshake with a silent peer.
func login(ctx context.Context, l cluster.Login, pin string, clusterKey []byte,
	connect func(context.Context, string) (net.Conn, error), hangUp func(),
) (hop, error) {
	addr := address(l)
	bounded, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	trust, err := trustFor(l, pin)
	if err != nil {
		return hop{}, err
	}
	keys, err := signers(bounded, l, clusterKey)
	if err != nil {
		return hop{}, fmt.Errorf("log in to %s: %w", addr, err)
	}

	dialing, cancelDial := context.WithTimeout(bounded, dialTimeout)
	defer cancelDial()
	conn, err := connect(dialing, addr)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return hop{}, ctx.Err()
	case cluster.IsUserError(err):
		return hop{}, err
	case dialing.Err() != nil:
		return hop{}, unreachable(addr, fmt.Errorf("no answer in %v", dialTimeout))
	default:
		return hop{}, unreachable(addr, err)
	}

	// The library checks the key again at every rekeying; only the first is kept.
	shown := make(chan ssh.PublicKey, 1)
	w := &wire{Conn: conn}
	stop := context.AfterFunc(bounded, hangUp)
	c, channels, requests, err := ssh.NewClientConn(w, addr, &ssh.ClientConfig{
		User:              l.User,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(keys...)},
		HostKeyAlgorithms: trust.algorithms,
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if !trust.accepts(key) {
				return trust.mismatch(addr, plain(key))
			}
			select {
			case shown <- plain(key):
			default:
			}
			return nil
		},
	})
	inTime := stop()
	if err == nil && inTime {
		return hop{ssh.NewClient(c, channels, requests), w, authorized(<-shown)}, nil
	}
	hangUp()
	switch {
	case ctx.Err() != nil:
		return hop{}, ctx.Err()
	case !inTime:
		return hop{}, unreachable(addr, fmt.Errorf("SSH did not finish its handshake in %v", handshakeTimeout))
	}
	return hop{}, explainHandshake(err, l, trust)
}

func explainHandshake(err error, l cluster.Login, t trust) error {
	addr := address(l)
	if user, ok := errors.AsType[*cluster.UserError](err); ok {
		return user
	}
	if differ, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
		if differ.What == "host key" {
			return t.mismatch(addr, nil)
		}
		return cluster.NeedsUser(fmt.Errorf("%s: %w", addr, differ), "enable OpenSSH's default algorithms on the host")
	}
	// The library has no types for these two.
	refused := fmt.Errorf("%s refused %s for the user %s: %w", addr, keyName(l), l.User, cluster.ErrDenied)
	switch text := err.Error(); {
	case strings.Contains(text, "unable to authenticate"):
		return cluster.NeedsUser(refused, "check the user and the key, whose public half must be in that user's ~/.ssh/authorized_keys")
	case strings.Contains(text, "Too many authentication failures"):
		return cluster.NeedsUser(refused, "the host allows fewer tries than ssh-agent has keys, so set the host's key in the manifest")
	}
	return unreachable(addr, err)
}

func explainForwarding(err error, who string) error {
	if open, ok := errors.AsType[*ssh.OpenChannelError](err); ok && open.Reason == ssh.Prohibited {
		return cluster.NeedsUser(fmt.Errorf("%s forbids TCP forwarding over SSH", who),
			"set AllowTcpForwarding to yes or local in its sshd_config, and check PermitOpen and the key's options in authorized_keys")
	}
	return err
}

// unreachable keeps only the text of its cause, so that a timeout of this
// package is never taken for the end of the caller's context.
func unreachable(addr string, cause error) error {
	if op, ok := errors.AsType[*net.OpError](cause); ok {
		cause = op.Err
	}
	return fmt.Errorf("%s is %w: %s", addr, cluster.ErrUnreachable, cause.Error())
}

func address(l cluster.Login) string { return net.JoinHostPort(l.Host, strconv.Itoa(l.Port)) }
