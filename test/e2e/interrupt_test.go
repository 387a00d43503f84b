//go:build machines

package e2e

import (
	"syscall"
	"testing"
)

// cues are what apply prints as it enters each stage of a new cluster.
var cues = []string{
	"make the cluster's keys: done",
	"create the network at lab: done",
	"create the machine: done",
	"install Kubernetes: done",
	"configure the mesh: done",
	"check the links: done",
	"found etcd: done",
	"start the control plane: done",
	"bootstrap the cluster: done",
}

func TestInterruptedApply(t *testing.T) {
	l := newLab(t)
	l.write(t, controls(3), workers(1))
	var id string
	for i, cue := range cues {
		signal := syscall.SIGKILL
		if i%3 == 2 {
			signal = syscall.SIGINT
		}
		l.interrupt(t, cue, signal, apply...)
		if i == 0 {
			id = l.status(t).ID
		}
	}
	l.ok(t, apply...)
	if now := l.status(t).ID; now != id {
		t.Errorf("the cluster's ID changed from %s to %s", id, now)
	}
	l.settled(t, "control-1", "control-2", "control-3", "web-1")

	l.interrupt(t, "delete the machine: done", syscall.SIGKILL, "destroy", "demo", "--yes")
	contains(t, l.fails(t, apply...), "half destroyed")
	l.destroy(t)
}

func TestDestroyAfterHalfAnApply(t *testing.T) {
	for _, cue := range []string{cues[0], cues[1], cues[2], cues[5]} {
		t.Run(cue, func(t *testing.T) {
			l := newLab(t)
			l.write(t, controls(1), workers(2))
			l.interrupt(t, cue, syscall.SIGKILL, apply...)
			l.destroy(t)
		})
	}
}
