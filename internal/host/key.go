package host

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"skein/internal/cluster"
	"skein/internal/credential"
)

// NewKey returns a new Ed25519 private key in OpenSSH's PEM form.
func NewKey() (private []byte, err error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(block), nil
}

// PublicKey returns a private key's public half in the form of authorized_keys,
// without a line end.
func PublicKey(private []byte) (string, error) {
	signer, err := ssh.ParsePrivateKey(private)
	if err != nil {
		return "", err
	}
	return authorized(signer.PublicKey()), nil
}

func authorized(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

// keyName says which key a login uses.
func keyName(l cluster.Login) string {
	switch {
	case l.ClusterKey:
		return "the cluster's key"
	case l.Key.Env != "":
		return "the key in $" + l.Key.Env
	case l.Key.File != "":
		return "the key " + l.Key.File
	}
	return "the keys of ssh-agent"
}

// signers returns the keys to offer. Those of ssh-agent work until ctx ends.
func signers(ctx context.Context, l cluster.Login, clusterKey []byte) ([]ssh.Signer, error) {
	private := clusterKey
	if !l.ClusterKey {
		var err error
		if private, err = credential.Read("", l.Key); err != nil {
			return nil, err
		}
		if l.Key.Env == "" && l.Key.File == "" {
			keys, err := agentKeys(ctx, nil)
			if err != nil {
				return nil, cluster.NeedsUser(fmt.Errorf("no key is given, and %w", err), "set the host's key in the manifest, or load one with ssh-add")
			}
			return keys, nil
		}
	}
	signer, err := ssh.ParsePrivateKey(private)
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		keys, err := agentKeys(ctx, locked.PublicKey)
		if err != nil {
			return nil, cluster.NeedsUser(fmt.Errorf("%s has a passphrase, and %w", keyName(l), err), "load the key with ssh-add")
		}
		return keys, nil
	}
	if err != nil {
		return nil, cluster.NeedsUser(fmt.Errorf("%s is not an SSH private key: %w", keyName(l), err), "name the private key, in OpenSSH or PEM form, and not its .pub file")
	}
	return []ssh.Signer{signer}, nil
}

// agentKeys returns the agent's keys: all of them, or just the wanted one.
func agentKeys(ctx context.Context, want ssh.PublicKey) ([]ssh.Signer, error) {
	socket := os.Getenv("SSH_AUTH_SOCK")
	if socket == "" {
		return nil, errors.New("no ssh-agent is running (SSH_AUTH_SOCK is not set)")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, fmt.Errorf("ssh-agent does not answer: %w", err)
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	keys, err := agent.NewClient(conn).Signers()
	if err != nil {
		return nil, fmt.Errorf("ssh-agent does not list its keys: %w", err)
	}
	if want != nil {
		keys = slices.DeleteFunc(keys, func(s ssh.Signer) bool { return authorized(plain(s.PublicKey())) != authorized(want) })
	}
	if len(keys) == 0 {
		return nil, errors.New("ssh-agent holds no key that fits")
	}
	return keys, nil
}

// plain returns the key that a certificate certifies, and any other key itself.
func plain(key ssh.PublicKey) ssh.PublicKey {
	// An agent's keys are opaque until parsed.
	if parsed, err := ssh.ParsePublicKey(key.Marshal()); err == nil {
		if cert, ok := parsed.(*ssh.Certificate); ok {
			return cert.Key
		}
	}
	return key
}
