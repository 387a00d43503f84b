//go:build machines

package host_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"skein/internal/host"
)

func checkCommands(t *testing.T, conn *host.Conn) {
	run := func(s host.Session) string {
		t.Helper()
		var stdout, stderr strings.Builder
		s.Stdout, s.Stderr = &stdout, &stderr
		status, err := conn.Interact(t.Context(), s)
		must(t, err)
		return fmt.Sprintf("%d|%s|%s", status, &stdout, &stderr)
	}
	equal(t, "a command line", run(host.Session{Command: []string{"id -u | cat; echo why >&2; exit 42"}}), "42|0\n|why\n")
	equal(t, "ssh's own status", run(host.Session{Command: []string{"exit 255"}}), "255||")
	equal(t, "a signal", run(host.Session{Command: []string{"kill -TERM $$"}}), "143||")
	equal(t, "arguments", run(host.Session{Command: append([]string{"printf", `%s\0`}, awkward...)}), "0|"+strings.Join(awkward, "\x00")+"\x00|")
	equal(t, "input", run(host.Session{Command: []string{"cat"}, Stdin: strings.NewReader("a\x00b")}), "0|a\x00b|")
	equal(t, "a login shell", run(host.Session{Stdin: strings.NewReader("pwd; exit 3\n")}), "3|/root\n|")

	resized := make(chan host.Size, 1)
	resized <- host.Size{Columns: 132, Rows: 43}
	keyboard, _ := io.Pipe()
	defer keyboard.Close()
	got := run(host.Session{
		Command: []string{`until [[ $(stty size) == "43 132" ]] || ((SECONDS > 30)); do sleep .01; done; echo $TERM $(stty size)`},
		Stdin:   keyboard, Terminal: &host.Terminal{Name: "vt100", Size: host.Size{Columns: 80, Rows: 24}, Resized: resized},
	})
	equal(t, "a terminal", strings.ReplaceAll(got, "\r", ""), "0|vt100 43 132\n|")
}

// The script looks at every process while it runs, and at what sudo logged.
func (s site) secrets(t *testing.T) {
	const secret = "pa55word-in-a-script"
	shown := output(t, dial(t, s.as("admin")), host.Script{
		Files: []host.File{{Path: "/root/secret", Mode: 0o600, Data: []byte(secret)}},
		Text:  "password=" + secret + "\ncat /proc/[0-9]*/{cmdline,environ} 2>/dev/null || true\njournalctl --sync; journalctl --no-pager",
		Stdin: strings.NewReader(secret),
	})
	if !strings.Contains(shown, "sudo\x00-n") || !strings.Contains(shown, "COMMAND=") {
		t.Fatalf("the script saw neither sudo nor its log in %q", shown)
	}
	if strings.Contains(shown, secret) || strings.Contains(shown, base64.StdEncoding.EncodeToString([]byte(secret))) {
		t.Error("the secret shows in a process's arguments or variables, or in the journal")
	}
}

func (s site) tunnels(t *testing.T) {
	conn := dial(t, s.as("admin"))
	server := serve(t, "tcp", s.HostAddress()+":0", func(c net.Conn) {
		fmt.Fprintln(c, c.RemoteAddr().(*net.TCPAddr).IP)
		_, _ = io.Copy(c, c)
	})
	ctx, cancel := context.WithCancel(t.Context())
	tunnel, err := conn.DialContext(ctx, "tcp", server.Addr().String())
	cancel() // The tunnel outlives it.
	must(t, err)
	var from, echo string
	_, err = fmt.Fscanln(tunnel, &from)
	must(t, err)
	equal(t, "where the server was dialled from", from, s.front.Address)

	must(t, tunnel.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
	if _, err := tunnel.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a read past its deadline gave %v", err)
	}
	must(t, tunnel.SetReadDeadline(time.Time{}))
	fmt.Fprintln(tunnel, "hello")
	_, err = fmt.Fscanln(tunnel, &echo)
	must(t, err)
	equal(t, "echo", echo, "hello")

	_, err = conn.DialContext(t.Context(), "tcp", "127.0.0.1:9")
	wantUnreachable(t, err, "127.0.0.1:9", "refused")
	must(t, conn.Close())
	if _, err := tunnel.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("a tunnel of a closed connection gave %v", err)
	}
}

// Hardening guides allow two sessions and no forwarding.
func (s site) strictServer(t *testing.T) {
	s.front.ConfigureSSH(t, "MaxSessions 2\nAllowTcpForwarding no")
	conn := dial(t, s.as("root"))
	var scripts errgroup.Group
	for i := range 12 {
		scripts.Go(func() error {
			out, err := conn.Run(t.Context(), host.Script{Text: fmt.Sprint("printf ", i)})
			equal(t, "output", string(out), fmt.Sprint(i))
			return err
		})
	}
	must(t, scripts.Wait())

	_, err := conn.DialContext(t.Context(), "tcp", "127.0.0.1:22")
	wantError(t, err, true, "AllowTcpForwarding")
	behind := host.Target{Access: s.back.Access}
	behind.Access.Bastion = &s.front.Access.Login
	_ = wantRefused(t, behind, "the bastion "+s.front.Address, "AllowTcpForwarding")
}

func (s site) powerCut(t *testing.T) {
	var pool host.Pool
	defer pool.Close()
	target := host.Target{Access: s.back.Access}
	get := func() *host.Conn {
		conn, err := pool.Get(t.Context(), target)
		must(t, err)
		return conn
	}
	conn := get()
	equal(t, "a second Get shares the login", get() == conn, true)
	target.Pins = conn.Pins()
	equal(t, "so does one that has since pinned the key", get() == conn, true)

	running := make(chan error, 1)
	go func() {
		_, err := conn.Run(t.Context(), host.Script{Text: "touch /run/started; sleep 600"})
		running <- err
	}()
	await(t, "the script to start", func() bool { return s.back.Run(t, "find /run -maxdepth 1 -name started") != "" })
	must(t, s.back.Stop(t.Context()))
	_, err := host.Dial(t.Context(), target)
	wantUnreachable(t, err, s.back.Address)
	wantUnreachable(t, <-running, "silent")
	_, err = conn.Run(t.Context(), host.Script{})
	wantUnreachable(t, err)

	must(t, s.back.Start(t.Context()))
	equal(t, "after the restart", output(t, get(), host.Script{Text: "echo $HOSTNAME"}), "back\n")
}
