package host

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/crypto/ssh"

	"skein/internal/cluster"
)

// Run runs the script as root. When ctx ends, the script and its children are
// sent SIGTERM; when the connection dies, they may run on.
func (c *Conn) Run(ctx context.Context, s Script) ([]byte, error) {
	r := newRun(s)
	var status int
	err := c.withSession(ctx, func(session *ssh.Session) error {
		finder := &groupFinder{found: make(chan int, 1)}
		session.Stdout, session.Stderr = io.MultiWriter(&r.stdout, finder), &r.stderr
		stdin, err := session.StdinPipe()
		if err != nil {
			return err
		}
		if err := session.Start(c.asRoot(tellGroup + loader)); err != nil {
			return c.lost(ctx, err)
		}
		go r.feed(stdin)
		ended := make(chan error, 1)
		go func() { ended <- session.Wait() }()
		select {
		case err := <-ended:
			status, err = c.status(ctx, err)
			return err
		case <-ctx.Done():
		}
		select {
		case group := <-finder.found:
			c.terminate(group)
		case <-ended:
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, r.fail(err)
	}
	if !r.started() && status != killed && status != terminated {
		said := strings.Join(r.stderr.lines(), " ") + " " + string(r.stdout.data[:min(len(r.stdout.data), 500)])
		return nil, r.fail(c.explainNoShell(strings.TrimSpace(said)))
	}
	return r.result(status)
}

// The statuses of a command that a machine's shutdown cut short.
const (
	killed     = 128 + 9
	terminated = 128 + 15
)

// asRoot returns the command line that runs text, which has no single quote.
func (c *Conn) asRoot(text string) string {
	line := "bash --norc -c '" + text + "'"
	if c.login.User != "root" {
		return "sudo -n -H " + line
	}
	return line
}

// status interprets the result of a session's Wait.
func (c *Conn) status(ctx context.Context, err error) (int, error) {
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return exit.ExitStatus(), nil
	}
	if err != nil {
		return 0, c.lost(ctx, err)
	}
	return 0, nil
}

func (c *Conn) explainNoShell(said string) error {
	user := c.login.User
	err := fmt.Errorf("%s can't run bash as root on %s: %s", user, c.login.Host, cmp.Or(said, "the login ended without a word"))
	if user != "root" && strings.Contains(said, "sudo") {
		return cluster.NeedsUser(err, "log in as root, or install sudo and put %q in a file in /etc/sudoers.d", user+" ALL=(ALL) NOPASSWD: ALL")
	}
	return cluster.NeedsUser(err, "name a user who has a shell, and who is root or may use sudo without a password")
}

// Interact runs a user's command or login shell as root, and returns its exit
// status. An error means that there is no status to tell.
func (c *Conn) Interact(ctx context.Context, s Session) (int, error) {
	if c.login.User != "root" {
		// Otherwise sudo's refusal would pass for the command's own failure.
		if _, err := c.Run(ctx, Script{}); err != nil {
			return 0, err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var status int
	err := c.withSession(ctx, func(session *ssh.Session) (err error) {
		defer context.AfterFunc(ctx, func() {
			_ = session.Signal(ssh.SIGTERM) // As with ssh, only a terminal's hang-up is sure to arrive.
			session.Close()
		})()
		session.Stdout, session.Stderr = s.Stdout, s.Stderr
		stdin, err := session.StdinPipe()
		if err != nil {
			return err
		}
		if t := s.Terminal; t != nil {
			if err := session.RequestPty(cmp.Or(t.Name, "xterm"), t.Size.Rows, t.Size.Columns, nil); err != nil {
				return fmt.Errorf("%s gave no terminal: %w", c.login.Host, err)
			}
			go followSize(ctx, session, t.Resized)
		}
		// Encoded, the user's words pass through any login shell unchanged.
		encoded := base64.StdEncoding.EncodeToString([]byte(s.commandLine()))
		if err := session.Start(c.asRoot(`eval "$(echo ` + encoded + ` | base64 -d)"`)); err != nil {
			return c.lost(ctx, err)
		}
		go forward(stdin, s.Stdin)
		status, err = c.status(ctx, session.Wait())
		return err
	})
	if err != nil {
		return 0, err
	}
	return status, nil
}

func (s Session) commandLine() string {
	const path = "export PATH=" + Path + "\n"
	switch len(s.Command) {
	case 0:
		return path + `cd; exec "${SHELL:-bash}" -l`
	case 1:
		return path + s.Command[0]
	}
	return path + Quote(s.Command...)
}

func forward(to io.WriteCloser, from io.Reader) {
	if from != nil {
		_, _ = io.Copy(to, from) // A command may end without reading its input.
	}
	to.Close()
}

func followSize(ctx context.Context, session *ssh.Session, sizes <-chan Size) {
	for {
		select {
		case size, ok := <-sizes:
			if !ok || session.WindowChange(size.Rows, size.Columns) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}
