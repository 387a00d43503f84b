# A handshake that was sent before the peer listened, or that crossed the peer's
# own, is repeated only after five seconds. Adding the peer anew repeats it at once.
hurry() {
  [[ $(wg show skein0 latest-handshakes) == *"$1"$'\t'0* ]] || return 0
  wg set skein0 peer "$1" remove
  wg addconf skein0 <(grep -B1 -A3 -xF "PublicKey = $1" /etc/skein/peers.conf)
}

# Firewalls often let pings through and nothing else. A refusal shows an open way.
passes() {
  local said
  if said=$(timeout 5 bash -c ": </dev/tcp/$1/10250" 2>&1) || [[ $said == *refused* ]]; then echo "$1 ok"
  else echo "$1 filtered"
  fi
}

# check ADDRESS [KEY]. Only a peer that can be called at once comes with its key.
check() {
  local full=(ping -nq -c1 -M do -s {{.Size}})
  for patience in 0.2 0.4 0.8; do
    if "${full[@]}" -W$patience "$1" &>/dev/null; then passes "$1"; return; fi
    [[ -z ${2-} ]] || hurry "$2"
  done
  if "${full[@]}" -i0.5 -w12 "$1" &>/dev/null; then passes "$1"
  elif ping -nq -c1 -i0.5 -w2 "$1" &>/dev/null; then echo "$1 narrow"
  else echo "$1 silent"
  fi
}
{{- range .Links}}
check {{.MeshAddress}}{{if and .Endpoint (not .Named)}} '{{.PublicKey}}'{{end}} &
{{- end}}
wait
