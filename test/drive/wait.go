package drive

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// patience is generous: it only ends a wait that has failed.
const patience = 4 * time.Minute

// Until returns nil as soon as check does, or else its last error.
func Until(ctx context.Context, check func() error) error {
	for deadline := time.Now().Add(patience); ; {
		err := check()
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// PodReady fails unless a pod of the default namespace is Ready.
func PodReady(ctx context.Context, api kubernetes.Interface, name string) error {
	pod, err := api.CoreV1().Pods(metav1.NamespaceDefault).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			return nil
		}
	}
	return fmt.Errorf("pod %s is not Ready: %s", name, &pod.Status)
}

// ReadyNodes returns the names of the Nodes that are Ready, and of the others, in order.
func ReadyNodes(ctx context.Context, api kubernetes.Interface) (ready, others []string, err error) {
	nodes, err := api.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, nil, err
	}
	for _, node := range nodes.Items {
		list := &others
		for _, c := range node.Status.Conditions {
			if c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue {
				list = &ready
			}
		}
		*list = append(*list, node.Name)
	}
	return ready, others, nil
}

func direct(*http.Request) (*url.URL, error) { return nil, nil }
