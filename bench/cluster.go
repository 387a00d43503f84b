//go:build machines

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"skein/test/drive"
	"skein/test/rig"
)

const head = `apiVersion: skein.cluster/v1
kind: Cluster
metadata: {name: bench}
spec:
  version: ` + rig.Version + "\n"

// withHome gives a benchmark an empty home, and removes it with its machines.
func withHome(use func(drive.Skein) error) error {
	s, err := drive.New()
	if err != nil {
		return err
	}
	return errors.Join(use(s), rig.Sweep(s.Home), os.RemoveAll(s.Home))
}

func apply(ctx context.Context, s drive.Skein, workers int) drive.Outcome {
	return drive.Finish(applyCommand(ctx, s, workers))
}

// applyCommand asks for three control nodes and some workers.
func applyCommand(ctx context.Context, s drive.Skein, workers int) *exec.Cmd {
	cmd := s.Command(ctx, "apply", "-f", "-", "--yes")
	cmd.Stdin = strings.NewReader(head + fmt.Sprintf(`  providers: [{name: lab, type: local}]
  pools:
    - {name: control, role: control, providers: [lab], count: 3}
    - {name: web, role: worker, providers: [lab], count: %d}
`, workers))
	return cmd
}

// firstPod runs a pod, of the pause image that every machine has, until it is Ready.
func firstPod(ctx context.Context, api kubernetes.Interface) error {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "first"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "pause", Image: imageRepository + "/pause:3.10.1"}}},
	}
	err := drive.Until(ctx, func() error { // the namespace's service account may not exist yet
		_, err := api.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, pod, metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return err
	}
	return drive.Until(ctx, func() error { return drive.PodReady(ctx, api, pod.Name) })
}

// create ends when apply has, and the first pod is Ready. As in the baseline, the
// pod is sent once all five Nodes are Ready; apply goes on to wait for DNS.
func create(ctx context.Context, s drive.Skein) error {
	// Each step with its time is the profile of the critical path.
	profile, err := os.Create(filepath.Join(filepath.Dir(s.Binary), "bench-create.log"))
	if err != nil {
		return err
	}
	defer profile.Close()
	cmd := applyCommand(ctx, s, 2)
	progress, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	var pod errgroup.Group
	ready := 0
	for lines := bufio.NewScanner(io.TeeReader(progress, profile)); lines.Scan(); {
		if !strings.HasSuffix(lines.Text(), ": ready") {
			continue
		}
		if ready++; ready == len(names) {
			pod.Go(func() error {
				api, err := s.Client(ctx, "bench")
				if err != nil {
					return err
				}
				return firstPod(ctx, api)
			})
		}
	}
	if err := errors.Join(cmd.Wait(), pod.Wait()); err != nil || ready != len(names) {
		return errors.Join(fmt.Errorf("%d machines became ready; see %s", ready, profile.Name()), err)
	}
	return nil
}

func benchCreate(ctx context.Context, runs int) ([]target, error) {
	var byHand, created, repeated times
	for range runs {
		if err := serialKubeadm(ctx, &byHand); err != nil {
			return nil, err
		}
		err := withHome(func(s drive.Skein) error {
			if err := created.add("skein, to the first pod", func() error { return create(ctx, s) }); err != nil {
				return err
			}
			return repeated.add("skein, with nothing to do", func() error { return apply(ctx, s, 2).Err() })
		})
		if err != nil {
			return nil, err
		}
	}
	faster := ratio("kubeadm one by one / skein", byHand, created, 2.5)
	faster.atLeast = true
	return []target{faster, ratio("apply with nothing to do / create", repeated, created, 0.1)}, nil
}

func benchJoin(ctx context.Context, runs int) ([]target, error) {
	var one, ten times
	for range runs {
		err := withHome(func(s drive.Skein) error {
			if err := apply(ctx, s, 1).Err(); err != nil {
				return err
			}
			if err := one.add("one worker joins", func() error { return apply(ctx, s, 2).Err() }); err != nil {
				return err
			}
			return ten.add("ten workers join", func() error { return apply(ctx, s, 12).Err() })
		})
		if err != nil {
			return nil, err
		}
	}
	return []target{ratio("ten workers join / one", ten, one, 8)}, nil
}
