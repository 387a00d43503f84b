#!/usr/bin/env bash
# Prints the linker flags that stamp skein, and the kubectl inside it, with their versions.
#
#   scripts/ldflags.sh RELEASE
set -euo pipefail
cd "$(dirname "$0")/.."

# The module v0.X.Y is kubectl 1.X.Y.
module=$(go list -m -f '{{.Version}}' k8s.io/kubectl)
rest=${module#v0.}
stamp=k8s.io/component-base/version
echo "-s -w -X main.version=$1 -X $stamp.gitVersion=v1.$rest -X $stamp.gitMajor=1 -X $stamp.gitMinor=${rest%%.*}"
