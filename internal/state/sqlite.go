package state

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"skein/internal/cluster"
)

// This file holds all that is particular to SQLite.

const databaseFile = "state.db"

// hasMetaTable counts 1 once the first migration has run.
const hasMetaTable = `SELECT count(*) FROM sqlite_schema WHERE name = 'meta'`

// creating keeps this process from opening a database while it is making the
// file: closing any descriptor of a file drops the process's locks on it.
var creating sync.Mutex

// openSQLite opens the database of a home, or one in memory if home is empty.
// Unless create is set, it returns nil if there is none.
func openSQLite(home string, create bool) (*sql.DB, error) {
	dsn := ":memory:?_pragma=foreign_keys(1)"
	if home != "" {
		path := filepath.Join(home, databaseFile)
		if exists, err := ensureFile(path, create); !exists {
			return nil, err
		}
		query := url.Values{
			"mode":    {"rw"},
			"_txlock": {"immediate"},
			// The timeout is short so that run can notice cancellation between tries.
			"_pragma": {"busy_timeout(200)", "foreign_keys(1)", "journal_mode(WAL)", "synchronous(FULL)", "fullfsync(1)"},
		}
		dsn = (&url.URL{Scheme: "file", Path: path, RawQuery: query.Encode()}).String()
	}
	pool, err := sql.Open("sqlite", dsn)
	if err != nil {
		return nil, err
	}
	// SQLite has one writer anyway, and a database in memory is its connection.
	pool.SetMaxOpenConns(1)
	return pool, nil
}

// ensureFile makes the database's file before SQLite can, so that it is private.
// SQLite gives its other files the same mode.
func ensureFile(path string, create bool) (exists bool, err error) {
	creating.Lock()
	defer creating.Unlock()
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err == nil, err
	}
	if !create {
		return false, nil
	}
	home := filepath.Dir(path)
	if err := makeHome(home); err != nil {
		return false, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return false, err
	}
	if err := errors.Join(f.Close(), syncDir(home)); err != nil {
		return false, err
	}
	return true, nil
}

// makeHome makes a private folder. One that exists is made private only if it is
// empty and not meant for sharing: otherwise others may depend on its mode.
func makeHome(home string) error {
	info, err := os.Stat(home)
	if err != nil {
		if err := os.MkdirAll(home, 0o700); err != nil {
			return err
		}
		return syncDir(filepath.Dir(home))
	}
	if entries, err := os.ReadDir(home); err == nil && len(entries) == 0 && info.Mode()&fs.ModeSticky == 0 {
		// This fails for another user's folder, where the files' own modes must do.
		_ = os.Chmod(home, info.Mode().Perm()&0o700)
	}
	return nil
}

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// code returns SQLite's primary result code for err, or zero.
func code(err error) int {
	var e *sqlite.Error
	if errors.As(err, &e) {
		return e.Code() & 0xff
	}
	return 0
}

func isBusy(err error) bool {
	return code(err) == sqlite3.SQLITE_BUSY || code(err) == sqlite3.SQLITE_PROTOCOL
}

// explain adds a remedy to the failures of the disk and of the database's file.
func explain(home string, err error) error {
	if err == nil || cluster.IsUserError(err) {
		return err
	}
	var remedy string
	switch c := code(err); {
	case c == sqlite3.SQLITE_FULL, errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		remedy = "free some space on that disk and run the command again; nothing that was saved is lost"
	case c == sqlite3.SQLITE_IOERR:
		remedy = "check that the disk has free space and is healthy, then run the command again"
	case c == sqlite3.SQLITE_READONLY, c == sqlite3.SQLITE_CANTOPEN, c == sqlite3.SQLITE_PERM,
		errors.Is(err, syscall.EROFS), errors.Is(err, fs.ErrPermission):
		remedy = "make that folder and its files writable by this user, on a disk with free space, or set SKEIN_HOME to another"
	case errors.Is(err, syscall.ENOTDIR):
		remedy = "set SKEIN_HOME to a folder"
	case c == sqlite3.SQLITE_CORRUPT, c == sqlite3.SQLITE_NOTADB:
		remedy = databaseFile + " is damaged: restore the folder from a backup"
	case isBusy(err):
		remedy = "another process keeps " + databaseFile + " locked: resume or end it, then run the command again"
	default:
		return err
	}
	return cluster.NeedsUser(fmt.Errorf("use the state in %s: %w", home, err), "%s", remedy)
}
