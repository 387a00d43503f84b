# A handshake that was sent before the peer listened, or that crossed the peer's
# own, is repeated only after five seconds. Adding the peer anew repeats it at once.
hurry() {
  [[ $(wg show skein0 latest-handshakes) == *"$1"$'\t'0* ]] || return 0
  wg set skein0 peer "$1" remove
  wg addconf skein0 <(grep -B1 -A3 -xF "PublicKey = $1" /etc/skein/peers.conf)
}

# check ADDRESS [KEY]. A peer that has to call first comes without its key.
check() {
  local full=(ping -nq -c1 -M do -s {{.Size}})
  for patience in 0.2 0.4 0.8; do
    if "${full[@]}" -W$patience "$1" &>/dev/null; then echo "$1 ok"; return; fi
    [[ -z ${2-} ]] || hurry "$2"
  done
  if "${full[@]}" -i0.5 -w12 "$1" &>/dev/null; then echo "$1 ok"
  elif ping -nq -c1 -i0.5 -w2 "$1" &>/dev/null; then echo "$1 narrow"
  else echo "$1 silent"
  fi
}
{{- range .Links}}
check {{.MeshAddress}}{{if .Endpoint}} '{{.PublicKey}}'{{end}} &
{{- end}}
wait
