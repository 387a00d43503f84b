package host

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Exec returns a Shell that runs scripts on this computer, behind the command
// prefix argv, such as "runc exec NAME". Without one, bash runs them directly,
// as the current user.
func Exec(argv ...string) Shell {
	return command(slices.Concat(argv, []string{"bash", "--norc", "-c", loader}))
}

type command []string

func (c command) Run(ctx context.Context, s Script) ([]byte, error) {
	r := newRun(s)
	cmd := exec.CommandContext(ctx, c[0], c[1:]...)
	cmd.Stdout, cmd.Stderr = &r.stdout, &r.stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = 2 * time.Second
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, r.fail(err)
	}
	if err := cmd.Start(); err != nil {
		return nil, r.fail(err)
	}
	go r.feed(stdin)
	err = cmd.Wait()
	_, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return nil, r.fail(ctx.Err())
	case err != nil && !exited:
		return nil, r.fail(err)
	case !r.started():
		return nil, r.fail(fmt.Errorf("%s did not start bash: %s", c[0], strings.Join(r.stderr.lines(), " ")))
	}
	return r.result(cmd.ProcessState.ExitCode())
}
