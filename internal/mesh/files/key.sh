# wg is given pipes alone, as in the mesh's own script.
key=/etc/skein/mesh.key
if [[ ! -s $key ]]; then
  mkdir -p /etc/skein
  (umask 077; wg genkey | cat >$key.new)
  sync $key.new
  mv $key.new $key
fi
cat $key | wg pubkey
