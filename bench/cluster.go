//go:build machines

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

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

// apply asks for three control nodes and some workers.
func apply(ctx context.Context, s drive.Skein, workers int) drive.Outcome {
	cmd := s.Command(ctx, "apply", "-f", "-", "--yes")
	cmd.Stdin = strings.NewReader(head + fmt.Sprintf(`  providers: [{name: lab, type: local}]
  pools:
    - {name: control, role: control, providers: [lab], count: 3}
    - {name: web, role: worker, providers: [lab], count: %d}
`, workers))
	return drive.Finish(cmd)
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

func benchCreate(ctx context.Context, runs int) ([]target, error) {
	var byHand, created, repeated times
	for range runs {
		if err := serialKubeadm(ctx, &byHand); err != nil {
			return nil, err
		}
		err := withHome(func(s drive.Skein) error {
			err := created.add("skein, to the first pod", func() error {
				out := apply(ctx, s, 2)
				if out.Code != 0 {
					return out.Err()
				}
				// Each step with its time is the profile of the critical path.
				if err := os.WriteFile(filepath.Join(filepath.Dir(s.Binary), "bench-create.log"), []byte(out.Stderr), 0o644); err != nil {
					return err
				}
				api, err := s.Client(ctx, "bench")
				if err != nil {
					return err
				}
				return firstPod(ctx, api)
			})
			if err != nil {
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
