//go:build machines

package e2e

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"skein/test/drive"
	"skein/test/rig"
)

const echoImage = "skein.invalid/echo:1"

func (l lab) loadEcho(t *testing.T) {
	t.Helper()
	l.ok(t, "image", "load", "demo", filepath.Join(rig.Cache(), "images", "echo.tar"), "--timeout=5m")
}

func (l lab) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return l.ok(t, append([]string{"kubectl", "demo"}, args...)...)
}

// create applies Kubernetes objects.
func (l lab) create(t *testing.T, yaml string) {
	t.Helper()
	cmd := l.Command(t.Context(), "kubectl", "demo", "apply", "-f", "-")
	cmd.Stdin = strings.NewReader(yaml)
	must(t, drive.Finish(cmd).Err())
}

// serveOn starts a pod and a Service, both named after a node, on that node.
func (l lab) serveOn(t *testing.T, nodes ...string) {
	t.Helper()
	var yaml strings.Builder
	for _, node := range nodes {
		fmt.Fprintf(&yaml, `---
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {at: %[1]s}}
spec:
  nodeSelector: {kubernetes.io/hostname: %[1]s}
  tolerations: [{operator: Exists}]
  containers: [{name: echo, image: %[2]q}]
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s}
spec: {selector: {at: %[1]s}, ports: [{port: 80, targetPort: 8080}]}
`, node, echoImage)
	}
	l.create(t, yaml.String())
	api := l.client(t)
	for _, node := range nodes {
		eventually(t, func() error { return drive.PodReady(t.Context(), api, node) })
	}
}

// reaches checks that the pod on one node gets a large answer from the Service on
// another, by its DNS name, and that the answer crossed WireGuard.
func (l lab) reaches(t *testing.T, from, to string) {
	t.Helper()
	get := func(path string) drive.Outcome {
		return l.Run(t.Context(), "kubectl", "demo", "exec", from, "--", "echo", "get", "--timeout=5s", "http://"+to+".default.svc.cluster.local"+path)
	}
	var answer drive.Outcome
	eventually(t, func() error { answer = get("/"); return answer.Err() })
	if want := to + " " + l.kubectl(t, "get", "pod", from, "-o=jsonpath={.status.podIP}") + "\n"; answer.Stdout != want {
		t.Errorf("the answer is %q, want %q: the server's name and the caller's own address", answer.Stdout, want)
	}

	const size = 1 << 20
	received := func() int {
		peer := strings.TrimSpace(l.ssh(t, to, "wg show skein0 public-key"))
		n, err := strconv.Atoi(strings.TrimSpace(l.ssh(t, from, "wg show skein0 transfer | grep -F '"+peer+"' | cut -f2")))
		must(t, err)
		return n
	}
	before := received()
	answer = get("/bytes/" + strconv.Itoa(size))
	must(t, answer.Err())
	if crossed := received() - before; len(answer.Stdout) != size || crossed < size {
		t.Errorf("of %d bytes, %d arrived and %d crossed WireGuard", size, len(answer.Stdout), crossed)
	}
}
