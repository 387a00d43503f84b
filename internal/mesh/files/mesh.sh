#!/bin/bash
# Written by skein. Runs and configures skein0, this machine's link to the mesh.
set -euo pipefail
export PATH={{.Path}}

case $1 in
run)
  # The kernel's WireGuard needs no process, but the unit does.
  if ip link add skein0 type wireguard 2>/dev/null; then exec sleep infinity; fi
  exec wireguard-go -f skein0
  ;;
up)
  until wg set skein0 listen-port {{.MeshPort}} private-key /etc/skein/mesh.key 2>/dev/null; do sleep 0.02; done
  ;&
sync)
  ip -batch - <<IP
address replace {{.Self.MeshAddress}}/{{.Network.Mesh.Bits}} dev skein0
link set skein0 mtu {{.Mesh.MTU}} up
route replace {{.Network.Pods}} dev skein0 src {{.Self.MeshAddress}}
route replace {{.Network.Services}} dev skein0 src {{.Self.MeshAddress}}
IP
  nft -f /etc/skein/mesh.nft
  # Unlike syncconf, this leaves the socket and the other peers' sessions alone.
  wanted=$(</etc/skein/peers.conf)
  for key in $(wg show skein0 peers); do
    [[ $wanted == *"$key"* ]] || wg set skein0 peer "$key" remove
  done
  wg addconf skein0 /etc/skein/peers.conf
  ;;
down)
  ip link delete skein0 2>/dev/null || true
  ;;
esac
