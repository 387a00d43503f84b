units=/etc/systemd/system
if changed $units/skein-{mesh,proxy}.service $units/kubelet.service.d/20-skein-mesh.conf || [[ ! -e /run/skein-proxy ]]; then
  systemctl --quiet enable skein-mesh skein-proxy
fi

# A start that is under way may have read the old files.
if [[ $(systemctl is-active skein-mesh) == activ* ]]; then
  systemctl start skein-mesh || true
  if systemctl --quiet is-active skein-mesh; then /etc/skein/mesh sync; fi
fi

if [[ -S /run/skein-proxy/admin.sock ]]; then
  # Perl is on every Debian and Ubuntu host; a socket client is not.
  perl -MIO::Socket::UNIX -e '
    my $s = IO::Socket::UNIX->new(Peer => "/run/skein-proxy/admin.sock") or die "reach the API proxy: $!\n";
    print $s join(";", @ARGV), "\n";
    /^(\s*$|IP changed|no need|nothing changed)/i or die "the API proxy said: $_" while <$s>;
  '{{range .Slots}} \
    {{if ne .State "maint"}}'set server api/{{.Name}} addr {{.Address}}' {{end}}'set server api/{{.Name}} state {{.State}}'{{end}}
  systemctl start skein-mesh skein-proxy
else
  systemctl restart skein-proxy
fi
systemctl --quiet is-active skein-mesh || { journalctl -u skein-mesh -n 10 -o cat --no-pager >&2; exit 1; }
