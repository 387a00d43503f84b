//go:build unix

// Command pause holds a pod's namespaces and reaps its orphans until it is
// told to end.
package main

import (
	"os"
	"os/signal"
	"slices"
	"syscall"
)

func main() {
	// kubeadm checks a cluster's health with a Job that runs `pause -v`.
	if slices.Contains(os.Args[1:], "-v") {
		_, _ = os.Stdout.WriteString("pause (skein)\n")
		return
	}
	end, child := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(end, syscall.SIGTERM, syscall.SIGINT)
	signal.Notify(child, syscall.SIGCHLD)
	for {
		reap()
		select {
		case <-end:
			return
		case <-child:
		}
	}
}

// reap collects every child that has ended: one signal may stand for several.
func reap() {
	for {
		pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		if pid <= 0 && err != syscall.EINTR {
			return
		}
	}
}
