package state

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"sync"
	"time"
)

// busyLimit bounds the wait for another process's transaction.
const busyLimit = 30 * time.Second

var errClosed = errors.New("the store is closed")

// database runs transactions, connecting at first need.
type database struct {
	home       string // empty in memory
	rand       io.Reader
	migrations []migration

	mu     sync.Mutex // guards pool and closed
	pool   *sql.DB
	closed bool
}

// connect returns the migrated database. Unless create is set, it returns nil
// if there is none yet.
func (d *database) connect(ctx context.Context, create bool) (*sql.DB, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, errClosed
	}
	if d.pool != nil {
		return d.pool, nil
	}
	pool, err := openSQLite(d.home, create)
	if pool == nil {
		return nil, err
	}
	if err := d.migrate(ctx, pool); err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	d.pool = pool
	return pool, nil
}

func (d *database) close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	if d.pool == nil {
		return nil
	}
	return d.pool.Close()
}

// read runs f on one snapshot. If there is no database yet, f doesn't run.
func (d *database) read(ctx context.Context, f func(*txn) error) error {
	return d.run(ctx, readOnly, f)
}

// update runs f while no one else writes. If there is no database yet, f doesn't run.
func (d *database) update(ctx context.Context, f func(*txn) error) error {
	return d.run(ctx, readWrite, f)
}

// create is like update, but makes the database if need be.
func (d *database) create(ctx context.Context, f func(*txn) error) error {
	return d.run(ctx, readWriteCreate, f)
}

type mode int

const (
	readOnly mode = iota
	readWrite
	readWriteCreate
)

// run may call f more than once, if the database is busy.
func (d *database) run(ctx context.Context, m mode, f func(*txn) error) error {
	for start := time.Now(); ; {
		if err := ctx.Err(); err != nil {
			return err
		}
		pool, err := d.connect(ctx, m == readWriteCreate)
		if pool != nil {
			err = transact(ctx, pool, m, func(t *txn) error {
				if m != readOnly {
					// A newer skein may have migrated the store since it was opened.
					if _, err := d.format(t); err != nil {
						return err
					}
				}
				return f(t)
			})
		}
		if !isBusy(err) || time.Since(start) > busyLimit {
			return explain(d.home, err)
		}
		// SQLite has usually waited already, but not where that could deadlock.
		time.Sleep(2 * time.Millisecond)
	}
}

// transact ignores cancellation once it has begun. Transactions are short, and
// this way a caller always learns whether its write happened.
func transact(ctx context.Context, pool *sql.DB, m mode, f func(*txn) error) error {
	ctx = context.WithoutCancel(ctx)
	tx, err := pool.BeginTx(ctx, &sql.TxOptions{ReadOnly: m == readOnly})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := f(&txn{ctx: ctx, tx: tx}); err != nil {
		return err
	}
	return tx.Commit()
}

// txn is a transaction under way.
type txn struct {
	ctx context.Context
	tx  *sql.Tx
}

func (t *txn) exec(query string, args ...any) error {
	_, err := t.tx.ExecContext(t.ctx, query, args...)
	return err
}

func (t *txn) row(query string, args ...any) *sql.Row {
	return t.tx.QueryRowContext(t.ctx, query, args...)
}

// each calls f for every row of a query.
func (t *txn) each(f func(*sql.Rows) error, query string, args ...any) error {
	rows, err := t.tx.QueryContext(t.ctx, query, args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := f(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// optional turns a missing row into no error, leaving the scan's targets alone.
func optional(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}
