package host

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"skein/internal/cluster"
)

const (
	// MaxOutput bounds a script's standard output.
	MaxOutput = 64 << 20
	// An error quotes at most errorLines of the last errorBytes of standard error.
	errorBytes = 8 << 10
	errorLines = 20
)

// begun is the loader's first line on both outputs. What comes before it is the
// noise of a login shell.
const begun = "skein:script-begins"

// loader is the argument of bash -c. It reads a length and then a program of
// that length, so a program that was cut short never runs and the rest of
// standard input is the script's. It has no character that sh, csh or fish
// treats specially between single quotes.
const loader = `echo ` + begun + `; echo ` + begun + ` >&2; LC_ALL=C; ` +
	`read -r skein_size && read -r -N "$skein_size" skein_program || exit 1; eval "$skein_program"`

// run is one run of a script, whatever carries it.
type run struct {
	script Script
	stdout head
	stderr tail
	// broken receives the error of a Script.Stdin that failed.
	broken chan error
}

func newRun(s Script) *run { return &run{script: s, broken: make(chan error, 1)} }

// feed writes the script and its input to the loader, and closes w. A script
// may end without reading its input, so only a failure to read is an error.
func (r *run) feed(w io.WriteCloser) {
	defer w.Close()
	program := r.script.Program()
	if strings.ContainsRune(program, 0) {
		r.broken <- errors.New("the script contains a NUL byte")
		return
	}
	if _, err := io.WriteString(w, fmt.Sprintf("%d\n%s", len(program), program)); err != nil || r.script.Stdin == nil {
		return
	}
	buffer := make([]byte, 256<<10)
	for {
		n, err := r.script.Stdin.Read(buffer)
		if _, err := w.Write(buffer[:n]); err != nil {
			return
		}
		if err != nil {
			if !errors.Is(err, io.EOF) {
				r.broken <- fmt.Errorf("read its input: %w", err)
			}
			return
		}
	}
}

// started reports whether the loader ran.
func (r *run) started() bool { return bytes.Contains(r.stdout.data, []byte(begun+"\n")) }

// result interprets the script's exit status.
func (r *run) result(status int) ([]byte, error) {
	select {
	case err := <-r.broken:
		return nil, r.fail(err)
	default:
	}
	_, out, _ := bytes.Cut(r.stdout.data, []byte(begun+"\n"))
	lines := r.stderr.lines()
	said := strings.Join(lines, "\n")
	switch {
	case status == 0 && r.stdout.overflowed:
		return nil, r.fail(fmt.Errorf("it printed over %d MiB", MaxOutput>>20))
	case status == 0:
		return out, nil
	case status == userExit && len(lines) >= 2:
		return out, r.fail(cluster.NeedsUser(errors.New(lines[len(lines)-2]), "%s", lines[len(lines)-1]))
	case strings.Contains(strings.ToLower(said), "no space left on device"):
		return out, r.fail(cluster.NeedsUser(fmt.Errorf("the machine's disk is full: %s", said), "free some space on it and try again"))
	case said == "":
		return out, r.fail(fmt.Errorf("exit status %d", status))
	}
	return out, r.fail(fmt.Errorf("exit status %d: %s", status, said))
}

func (r *run) fail(err error) error {
	if r.script.Name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", r.script.Name, err)
}

// head keeps the first MaxOutput bytes written to it.
type head struct {
	data       []byte
	overflowed bool
}

func (h *head) Write(p []byte) (int, error) {
	if h.overflowed = h.overflowed || len(h.data)+len(p) > MaxOutput; !h.overflowed {
		h.data = append(h.data, p...)
	}
	return len(p), nil
}

// tail keeps the last errorBytes written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-errorBytes):]
	return len(p), nil
}

// lines returns the last lines that the script itself wrote.
func (t *tail) lines() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := strings.ToValidUTF8(string(t.data), "")
	if _, own, ok := strings.Cut(text, begun+"\n"); ok {
		text = own
	}
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return lines[max(0, len(lines)-errorLines):]
}
