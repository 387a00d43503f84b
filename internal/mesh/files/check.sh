# The deadline allows for WireGuard's five seconds between handshakes.
check() {
  if ping -nq -c1 -i0.5 -w12 -M do -s {{.Size}} "$1" &>/dev/null; then echo "$1 ok"
  elif ping -nq -c1 -i0.5 -w2 "$1" &>/dev/null; then echo "$1 narrow"
  else echo "$1 silent"
  fi
}
{{- range .Peers}}
check {{.MeshAddress}} &
{{- end}}
wait
