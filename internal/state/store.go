// Package state stores clusters: requests, progress, secrets, events and leases.
//
// A write that returns nil has reached the disk, and one that fails has changed
// nothing. Any number of processes may share a home. Anyone may replace a
// request, by compare-and-swap on its revision; progress is written only through
// the cluster's Lease. Secrets are encrypted before they reach the database.
// A home that is only read is never created. The package starts no background
// work: a lease is renewed by using it.
package state

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// DefaultLeaseTTL is how long a living holder may stay silent and keep its lease.
const DefaultLeaseTTL = 30 * time.Second

// Options replace the store's surroundings. Zero values give the real ones.
type Options struct {
	Now func() time.Time
	// Rand gives the store's ID and lease tokens. It is never used for keys.
	Rand io.Reader
	// Holder names this process to others, as in "process 123 on box".
	Holder string
	// Alive reports whether a holder still runs. It must not call the store.
	// Without it a home asks the kernel, and in memory every holder is alive.
	Alive    func(holder string) bool
	LeaseTTL time.Duration
}

func (o Options) withDefaults() Options {
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Rand == nil {
		o.Rand = rand.Reader
	}
	if o.Holder == "" {
		o.Holder = fmt.Sprintf("process %d", os.Getpid())
		if name, err := os.Hostname(); err == nil {
			o.Holder += " on " + name
		}
	}
	if o.LeaseTTL <= 0 {
		o.LeaseTTL = DefaultLeaseTTL
	}
	return o
}

// Store is one process's view of the database. It is safe for concurrent use.
type Store struct {
	opts  Options
	db    *database
	keys  keyring
	locks *locks // nil where Options.Alive tells the living from the dead
}

// Open opens the store in home, migrating it if it is older than this program.
// A home that doesn't exist reads as empty, until anyone writes to it.
func Open(ctx context.Context, home string, o Options) (*Store, error) {
	home, err := filepath.Abs(home)
	if err != nil {
		return nil, fmt.Errorf("find the state folder: %w", err)
	}
	o = o.withDefaults()
	s := &Store{
		opts: o,
		db:   &database{home: home, rand: o.Rand, migrations: migrations},
		keys: keyFile(filepath.Join(home, "key.age")),
	}
	if o.Alive == nil {
		s.locks = &locks{dir: filepath.Join(home, "leases"), held: map[string]*os.File{}}
	}
	if err := s.db.read(ctx, func(*txn) error { return nil }); err != nil {
		return nil, err
	}
	return s, nil
}

// OpenMemory opens an empty store that lasts until Close. Given equal Now, Rand
// and calls, it gives equal results.
func OpenMemory(ctx context.Context, o Options) (*Store, error) {
	o = o.withDefaults()
	if o.Alive == nil {
		o.Alive = func(string) bool { return true }
	}
	s := &Store{opts: o, db: &database{rand: o.Rand, migrations: migrations}, keys: &memoryKey{}}
	if _, err := s.db.connect(ctx, true); err != nil {
		return nil, err
	}
	return s, nil
}

// As returns the same database as another process would see it. Closing either
// closes both.
func (s *Store) As(holder string) *Store {
	other := *s
	other.opts.Holder = holder
	return &other
}

// Close closes the store. Others may take the leases that it held at once.
func (s *Store) Close() error {
	err := s.db.close()
	s.locks.dropAll()
	return err
}

func randomID(r io.Reader) (string, error) {
	var b [12]byte
	if _, err := io.ReadFull(r, b[:]); err != nil {
		return "", fmt.Errorf("read random bytes: %w", err)
	}
	return hex.EncodeToString(b[:]), nil
}
