//go:build machines

package local_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"skein/internal/cluster"
	"skein/internal/provider"
	"skein/internal/provider/local"
	"skein/test/rig"
)

const victimVariable = "SKEIN_TEST_VICTIM"

// victim is the work of a child process that the test kills.
type victim struct {
	Config   provider.Config
	Deleting bool
}

func TestMain(m *testing.M) {
	job := os.Getenv(victimVariable)
	if job == "" {
		os.Exit(m.Run())
	}
	var v victim
	if err := errors.Join(json.Unmarshal([]byte(job), &v), v.work()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (v *victim) work() error {
	p, err := local.Type.Open(v.Config)
	if err != nil {
		return err
	}
	fmt.Println("ready")
	ctx := context.Background()
	if v.Deleting {
		_, err1 := p.Delete(ctx, cluster.Resource{Kind: cluster.MachineResource, Name: "one"})
		_, err2 := p.Delete(ctx, cluster.Resource{Kind: cluster.SharedResource, Name: local.Network})
		return errors.Join(err1, err2)
	}
	_, err1 := p.Ensure(ctx, spec(local.Network))
	_, err2 := p.Ensure(ctx, spec("one"))
	return errors.Join(err1, err2)
}

func (l *lab) startVictim(deleting bool) *exec.Cmd {
	job, err := json.Marshal(victim{l.Config, deleting})
	must(l.t, err)
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), victimVariable+"="+string(job)), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	out, err := cmd.StdoutPipe()
	must(l.t, errors.Join(err, cmd.Start()))
	_, err = bufio.NewReader(out).ReadString('\n')
	must(l.t, err)
	return cmd
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill() // It may have finished.
	_ = cmd.Wait()
}

func TestKilledAnywhere(t *testing.T) {
	if !onPrivateComputer(t) { // So that making and removing the router is cut short too.
		return
	}
	l := newLab(t)
	span := map[bool]time.Duration{}
	for _, deleting := range []bool{false, true} {
		cmd, start := l.startVictim(deleting), time.Now()
		must(t, cmd.Wait())
		span[deleting] = time.Since(start)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 40 {
		deleting, finish := round%4 >= 2, round%2 == 1
		if deleting {
			l.ensure("one")
		}
		cmd := l.startVictim(deleting)
		// Most steps are over in the first moments.
		time.Sleep(time.Duration(float64(span[deleting]) * random.Float64() * random.Float64()))
		kill(cmd)
		t.Logf("round %d left %q", round, l.powers())
		if finish {
			l.ensure(local.Network)
			l.ensure("one")
			equal(t, "listing", l.powers(), "network=running one=running")
			equal(t, "host name", l.exec("one", "cat /etc/hostname"), "one")
		}
		l.destroy()
		l.checkNoLeftovers()
	}
}

func TestDeleteWaitsForAnOrphanedRunc(t *testing.T) {
	l := newLab(t)
	l.ensure(local.Network)
	runc, err := exec.LookPath("runc")
	must(t, err)
	dir := t.TempDir()
	slow := fmt.Sprintf("#!/bin/sh\ntouch %[1]s/started\nuntil [ -e %[1]s/go ]; do sleep .01; done\nexec %[2]s \"$@\"\n", dir, runc)
	must(t, os.WriteFile(filepath.Join(dir, "runc"), []byte(slow), 0o700))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	release := func() { must(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600)) }
	defer release()

	cmd := l.startVictim(false)
	await(t, "runc to start", func() bool { _, err := os.Stat(filepath.Join(dir, "started")); return err == nil })
	kill(cmd)
	equal(t, "listing", l.powers(), "network=running one=partial")
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := l.open().Delete(brief, cluster.Resource{Kind: cluster.MachineResource, Name: "one"}); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("Delete returned %v while runc was at work", err)
	}
	release()
	l.destroy()
	l.checkNoLeftovers()
}

func TestMachinesOutliveTheirMaker(t *testing.T) {
	l := newLab(t)
	cmd := l.startVictim(false)
	must(t, cmd.Wait())
	if err := syscall.Kill(-cmd.Process.Pid, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("something is left in the process group that Ctrl-C reaches: %v", err)
	}
	equal(t, "listing", l.powers(), "network=running one=running")
	if left := rig.Leftovers(l.Home, l.ClusterID); len(left) < 8 {
		t.Errorf("Leftovers sees too little of a running cluster: %q", left)
	}
}
