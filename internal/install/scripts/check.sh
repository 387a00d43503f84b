# Reports what Check judges, as lines that start with a key. It changes nothing.

if [[ -d /run/cloud-init && ! -e /run/cloud-init/result.json ]] && command -v cloud-init >/dev/null; then
  # Other statuses say that cloud-init ended badly, which needn't matter here.
  timeout 900 cloud-init status --wait </dev/null >/dev/null 2>&1 || [[ $? != 124 ]] || echo "cloud-init busy"
fi

shopt -s dotglob

dump() {
  local line
  [[ ! -r $2 ]] || while read -r line || [[ $line ]]; do echo "$1 $line"; done <<<"$(<"$2")"
}
filled() { compgen -G "$1/*" >/dev/null; }

dump os /etc/os-release
dump memory /proc/meminfo
dump route /proc/net/route
dump ipv4 /proc/net/fib_trie
dump ipv6 /proc/net/if_inet6
dump resolv /etc/resolv.conf
dump upstream /run/systemd/resolve/resolv.conf
for link in /sys/class/net/*; do dump "mtu ${link##*/}" "$link/mtu"; done
echo "arch $(uname -m)"
echo "cpu $(nproc)"
if [[ $'\n'$(systemctl show-environment 2>/dev/null) =~ $'\n'GOMAXPROCS=([0-9]+) ]]; then echo "threads ${BASH_REMATCH[1]}"; fi
stat -f -c 'free %a %S %n' /var/lib /opt 2>/dev/null || true
[[ ! -d /run/systemd/system ]] || echo "systemd yes"
[[ ! -e /run/systemd/container ]] || echo "container yes"
[[ ! -e /sys/fs/cgroup/cgroup.controllers ]] || echo "cgroup2 yes"

for program in kubelet k3s rke2 k0s microk8s dockerd containerd crio; do
  for dir in /usr/local/bin /usr/local/sbin /usr/bin /usr/sbin /opt/bin /snap/bin; do
    [[ ! -x $dir/$program ]] || echo "foreign $dir/$program"
  done
done
[[ ! -e /snap/bin/docker ]] || echo "foreign /snap/bin/docker"

if [[ -d /opt/skein/state ]]; then
  echo "installed yes"
  # From here on the ports may be the cluster's own.
  if [[ -e /etc/skein || -e /etc/kubernetes/kubelet.conf ]]; then echo "configured yes"; fi
else
  # Reset deletes all of these, so they must hold nothing of the user's.
  for dir in /etc/kubernetes /etc/containerd /etc/cni/net.d /var/lib/{etcd,kubelet,containerd}; do
    for file in "$dir"/*; do
      if [[ ${file##*/} != lost+found ]] && { [[ -f $file ]] || filled "$file"; }; then
        echo "foreign $dir"
        break
      fi
    done
  done
  [[ ! -S /run/containerd/containerd.sock ]] || echo "foreign /run/containerd/containerd.sock"
fi

for protocol in tcp udp; do
  # 0A is a listening TCP socket, and 07 an unconnected UDP one.
  { cat "/proc/net/$protocol"{,6} 2>/dev/null || true; } |
    awk -v p="$protocol" '$4 == (p == "tcp" ? "0A" : "07") { sub(/.*:/, "", $2); print "port", p, $2 }'
done
# 01 is an established connection.
{ cat /proc/net/tcp{,6} 2>/dev/null || true; } | awk '$4 == "01" { sub(/:.*/, "", $3); print "peer", $3 }'
