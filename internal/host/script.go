// Package host runs scripts on machines, as root, over SSH.
//
// Host keys are always verified. Scripts and files travel on standard input, so
// no secret in them shows in a process's arguments.
package host

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"strings"
)

// BinDir holds the programs that skein installs, and leads every script's PATH.
const BinDir = "/opt/skein/bin"

// Path is the PATH of scripts and of skein's units.
const Path = BinDir + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Shell runs scripts on one machine.
type Shell interface {
	// Run returns the script's standard output. If the script fails, the error
	// has its name and the end of its standard error.
	Run(ctx context.Context, s Script) ([]byte, error)
}

// Script is a bash program that stops at its first failing command.
type Script struct {
	// Name says in errors what was being done, as in "install containerd".
	Name string
	// Guard runs first, before any file is written.
	Guard string
	// Files are written next. Text can ask `changed PATH...` whether any of those
	// files got new content.
	Files []File
	// Text may call `needs_user CAUSE REMEDY`, which ends the script with a
	// cluster.UserError.
	Text string
	// Stdin is the script's standard input.
	Stdin io.Reader
}

// File is replaced atomically, and only if its content differs.
type File struct {
	Path string
	Mode fs.FileMode
	Data []byte
}

// userExit is the status with which needs_user ends a script. The last two
// lines of standard error are then the cause and the remedy.
const userExit = 78

const prelude = `set -euo pipefail
export PATH=` + Path + ` LC_ALL=C.UTF-8
umask 022
needs_user() { printf '\n%s\n%s\n' "${1//$'\n'/ }" "${2//$'\n'/ }" >&2; exit 78; }
declare -A written=()
changed() { local f; for f; do [[ -z ${written[$f]-} ]] || return 0; done; return 1; }
put() {
  [[ -f $1 && $(base64 -w0 "$1") == "$3" ]] && return
  [[ -d ${1%/*}/ ]] || mkdir -p "${1%/*}"
  (umask 077; exec base64 -d <<<"$3" >"$1.new~")
  chmod "$2" "$1.new~"
  [[ -e /run/systemd/container ]] || sync "$1.new~"
  mv -f "$1.new~" "$1"
  written[$1]=1
}
`

// Program returns the whole text that bash runs.
func (s Script) Program() string {
	var b strings.Builder
	b.WriteString(prelude)
	b.WriteString(s.Guard + "\n")
	for _, f := range s.Files {
		fmt.Fprintf(&b, "put %s %o '%s'\n", Quote(f.Path), f.Mode.Perm(), base64.StdEncoding.EncodeToString(f.Data))
	}
	b.WriteString(s.Text + "\n")
	return b.String()
}

// Quote returns words as the shell must see them to keep them text.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, w := range words {
		quoted[i] = "'" + strings.ReplaceAll(w, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
