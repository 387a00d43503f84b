package state

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"filippo.io/age"

	"skein/internal/cluster"
)

// ErrSecretsExist means that a cluster already has other secrets.
var ErrSecretsExist = errors.New("it already has secrets, which are never replaced")

// Secrets returns a cluster's secrets, or nil if it has none.
func (s *Store) Secrets(ctx context.Context, key cluster.Key) (*cluster.Secrets, error) {
	var sealed string
	err := s.db.read(ctx, func(t *txn) error {
		return optional(t.row(`SELECT sealed FROM secrets JOIN clusters ON id = cluster WHERE project = $1 AND name = $2`,
			key.Project, key.Name).Scan(&sealed))
	})
	if err != nil || sealed == "" {
		return nil, err
	}
	plain, _, err := s.unseal(sealed)
	if err != nil {
		return nil, err
	}
	var secrets cluster.Secrets
	if json.Unmarshal(plain, &secrets) != nil { // its error could quote a secret
		return nil, fmt.Errorf("the secrets of cluster %s can't be decoded", key)
	}
	return &secrets, nil
}

// SaveSecrets stores the cluster's secrets for good. Saving equal ones again does
// nothing, and saving others wraps ErrSecretsExist.
func (l *Lease) SaveSecrets(ctx context.Context, secrets cluster.Secrets) error {
	plain, err := json.Marshal(secrets)
	if err != nil {
		return fmt.Errorf("encode the secrets of cluster %s: %w", l.key, err)
	}
	return l.fenced(ctx, func(t *txn) error {
		// Any stored secrets prove the key, and the cluster's own come first.
		var owner int64
		var sealed string
		err := t.row(`SELECT cluster, sealed FROM secrets ORDER BY cluster = $1 DESC LIMIT 1`, l.cluster).Scan(&owner, &sealed)
		if optional(err) != nil {
			return err
		}
		var id *age.X25519Identity
		var stored []byte
		if sealed != "" {
			stored, id, err = l.store.unseal(sealed)
		} else if id, err = l.store.keys.load(); errors.Is(err, fs.ErrNotExist) {
			id, err = l.store.keys.generate()
		}
		if err != nil {
			return err
		}
		if owner == l.cluster {
			if !bytes.Equal(stored, plain) {
				return fmt.Errorf("cluster %s: %w", l.key, ErrSecretsExist)
			}
			return nil
		}
		if sealed, err = seal(plain, id.Recipient()); err != nil {
			return fmt.Errorf("encrypt the secrets of cluster %s: %w", l.key, err)
		}
		return t.exec(`INSERT INTO secrets (cluster, sealed) VALUES ($1, $2)`, l.cluster, sealed)
	})
}

// seal returns an age file in base64.
func seal(plain []byte, to age.Recipient) (string, error) {
	var b bytes.Buffer
	w, err := age.Encrypt(&b, to)
	if err != nil {
		return "", err
	}
	if _, err := w.Write(plain); err != nil {
		return "", err
	}
	if err := w.Close(); err != nil {
		return "", err
	}
	return base64.StdEncoding.EncodeToString(b.Bytes()), nil
}

// unseal decrypts stored secrets, and returns the key that fits them too.
func (s *Store) unseal(sealed string) ([]byte, *age.X25519Identity, error) {
	id, err := s.keys.load()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, cluster.NeedsUser(fmt.Errorf("the state holds secrets, but their key %s is missing", s.keys), restoreKey)
	}
	if err != nil {
		return nil, nil, err
	}
	r, err := age.Decrypt(base64.NewDecoder(base64.StdEncoding, strings.NewReader(sealed)), id)
	if mismatch := new(age.NoIdentityMatchError); errors.As(err, &mismatch) {
		return nil, nil, cluster.NeedsUser(fmt.Errorf("%s is not the key that the stored secrets were encrypted with", s.keys), restoreKey)
	}
	var plain []byte
	if err == nil {
		plain, err = io.ReadAll(r)
	}
	if err != nil {
		return nil, nil, cluster.NeedsUser(fmt.Errorf("the stored secrets are damaged: %w", err), "restore the state from a backup")
	}
	return plain, id, nil
}
