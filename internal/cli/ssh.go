package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"skein/internal/cluster"
	"skein/internal/host"
	"skein/internal/service"
)

func (a *app) sshCommand() *cobra.Command {
	var tty bool
	cmd := &cobra.Command{
		Use:   "ssh CLUSTER MACHINE [-- COMMAND...]",
		Short: "Log in to a machine, or run a command on it",
		Long: `Log in to a machine as root, or run a command there and return its exit code.

A command of one word is given to a shell. Several are a program and its
arguments, passed as they are.`,
		Example: `  skein ssh shop web-1
  skein ssh shop web-1 -- journalctl -u kubelet -n 50
  skein ssh shop web-1 -- 'df -h | sort'
  skein ssh -t shop web-1 -- top`,
		Args: func(cmd *cobra.Command, args []string) error {
			named := min(2, len(args))
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				named = dash
			}
			return takes("CLUSTER", "MACHINE")(cmd, args[:named])
		},
		ValidArgsFunction: byPosition(a.completeClusters, a.completeMachines),
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return usageError(cmd, "%v (put -- before the machine's command)", err)
	})
	cmd.Flags().BoolVarP(&tty, "tty", "t", false, "give the command a terminal, as a login has")
	return a.onCluster(cmd, func(ctx context.Context, api service.API, key cluster.Key, args []string) error {
		// The output is the user's own program's, so it passes untouched.
		session := host.Session{Command: args[1:], Stdin: a.stdin, Stdout: a.stdout.w, Stderr: a.stderr.w}
		if tty || len(session.Command) == 0 && isTerminal(a.stdin) {
			terminal, restore, err := lendTerminal(a.stdin)
			if err != nil {
				return err
			}
			defer restore()
			session.Terminal = terminal
		}
		code, err := api.SSH(ctx, key, args[0], session)
		if err != nil || code == 0 {
			return err
		}
		return exitCode(code)
	})
}

// lendTerminal hands every key and each change of size to a remote program, until
// restore is called. If f is no terminal, it describes a usual one.
func lendTerminal(f *os.File) (_ *host.Terminal, restore func(), _ error) {
	size := func() host.Size {
		columns, rows := terminalSize(f)
		return host.Size{Columns: columns, Rows: rows}
	}
	restoreMode := func() {}
	if isTerminal(f) {
		fd := int(f.Fd())
		mode, err := term.MakeRaw(fd)
		if err != nil {
			return nil, nil, fmt.Errorf("set up the terminal: %w", err)
		}
		restoreMode = func() { _ = term.Restore(fd, mode) }
	}

	changes, resized, done := make(chan os.Signal, 1), make(chan host.Size), make(chan struct{})
	signal.Notify(changes, syscall.SIGWINCH)
	go func() {
		for {
			select {
			case <-changes:
			case <-done:
				return
			}
			select {
			case resized <- size():
			case <-done:
				return
			}
		}
	}()
	return &host.Terminal{Name: cmp.Or(os.Getenv("TERM"), "dumb"), Size: size(), Resized: resized}, func() {
		signal.Stop(changes)
		close(done)
		restoreMode()
	}, nil
}
