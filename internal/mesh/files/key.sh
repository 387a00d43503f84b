key=/etc/skein/mesh.key
if [[ ! -s $key ]]; then
  mkdir -p /etc/skein
  (umask 077; wg genkey >$key.new)
  sync $key.new
  mv $key.new $key
fi
wg pubkey <$key
