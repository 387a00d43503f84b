#!/usr/bin/env bash
# Builds the cluster of examples/local.yaml, and has a pod on one worker call a
# Service on the other. Run it through `make demo`. It may be repeated.
set -euo pipefail
cd "$(dirname "$0")/.."

# Local machines need root, so the state is root's unless SKEIN_HOME says otherwise.
skein=(bin/skein)
shown=bin/skein
if ((EUID != 0)); then
  skein=(sudo --preserve-env=SKEIN_CACHE,SKEIN_HOME bin/skein)
  shown="sudo ${SKEIN_HOME:+SKEIN_HOME=$SKEIN_HOME }bin/skein"
fi
kubectl() { "${skein[@]}" kubectl demo "$@"; }
step() { printf '\n== %s\n' "$*"; }

step "Building the cluster"
"${skein[@]}" apply -f examples/local.yaml --yes

step "Loading a small web server's image"
"${skein[@]}" image load demo "$SKEIN_CACHE/images/echo.tar"

step "Starting a server on one worker and a client on the other"
kubectl apply -f - <<'YAML'
apiVersion: v1
kind: Service
metadata: {name: hello}
spec: {selector: {demo: server}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Pod
metadata: {name: server, labels: {demo: server}}
spec:
  containers: [{name: echo, image: "skein.invalid/echo:1"}]
---
apiVersion: v1
kind: Pod
metadata: {name: client, labels: {demo: client}}
spec:
  containers: [{name: echo, image: "skein.invalid/echo:1"}]
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {demo: server}}}
YAML
kubectl wait --for=condition=Ready pod/server pod/client --timeout=3m
kubectl get pods -o custom-columns=POD:.metadata.name,NODE:.spec.nodeName,ADDRESS:.status.podIP

url=http://hello.default.svc.cluster.local
step "Calling $url from the client, across WireGuard"
# The Service's route reaches the client's node a moment after the server is Ready.
deadline=$((SECONDS + 60))
until answer=$(kubectl exec client -- echo get --timeout 2s "$url" 2>&1); do
  ((SECONDS < deadline)) || { echo "$answer" >&2; exit 1; }
  sleep 0.2
done
echo "Pod ${answer% *} answered the caller at ${answer#* }."

cat <<TEXT

The cluster is still running. To use it:
  $shown status demo
  $shown kubectl demo get nodes -o wide
  $shown ssh demo control-1
  $shown kubeconfig demo >demo.kubeconfig
To remove it:
  $shown destroy demo
TEXT
