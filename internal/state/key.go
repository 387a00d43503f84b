package state

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"filippo.io/age"

	"skein/internal/cluster"
)

const restoreKey = "restore the file that belongs with this state from a backup"

// keyring keeps the key that secrets are encrypted with.
type keyring interface {
	fmt.Stringer
	// load wraps fs.ErrNotExist if there is no key.
	load() (*age.X25519Identity, error)
	// generate makes the key, durably. It must run in a write transaction, which
	// keeps other processes from making one too.
	generate() (*age.X25519Identity, error)
}

// keyFile is the path of a key in age-keygen's format.
type keyFile string

func (k keyFile) String() string { return string(k) }

func (k keyFile) load() (*age.X25519Identity, error) {
	data, err := os.ReadFile(string(k))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err != nil {
		return nil, cluster.NeedsUser(fmt.Errorf("read the state's key: %w", err), "make it a file that this user can read")
	}
	// The parser's error could quote part of the key.
	if ids, err := age.ParseIdentities(bytes.NewReader(data)); err == nil && len(ids) == 1 {
		if id, ok := ids[0].(*age.X25519Identity); ok {
			return id, nil
		}
	}
	return nil, cluster.NeedsUser(fmt.Errorf("%s does not hold one X25519 age key", k), restoreKey)
}

func (k keyFile) generate() (*age.X25519Identity, error) {
	id, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(string(k))
	f, err := os.CreateTemp(dir, ".key-*")
	if err != nil {
		return nil, err
	}
	defer discard(f)
	_, err = fmt.Fprintf(f, "# This key decrypts the secrets in %s. Back up both.\n# public key: %s\n%s\n", databaseFile, id.Recipient(), id)
	if err := errors.Join(err, f.Sync()); err != nil {
		return nil, err
	}
	if err := os.Rename(f.Name(), string(k)); err != nil {
		return nil, err
	}
	return id, syncDir(dir)
}

// memoryKey is the key of a store in memory.
type memoryKey struct {
	id atomic.Pointer[age.X25519Identity]
}

func (*memoryKey) String() string { return "the key in memory" }

func (k *memoryKey) load() (*age.X25519Identity, error) {
	if id := k.id.Load(); id != nil {
		return id, nil
	}
	return nil, fs.ErrNotExist
}

func (k *memoryKey) generate() (*age.X25519Identity, error) {
	id, err := age.GenerateX25519Identity()
	k.id.Store(id)
	return id, err
}
