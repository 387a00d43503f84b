# The settings of a host that has a kernel of its own, and their undoing.
#
# root: the prefix of every path, which is empty on a host

modules_file=$root/etc/modules-load.d/skein.conf
# The name sorts after those with which cloud images turn forwarding off.
sysctl_file=$root/etc/sysctl.d/99-zz-skein.conf
swap_mask=$root/etc/systemd/system/swap.target

# write FILE TEXT replaces a file atomically, if it differs.
write() { put "$1" 644 "$(printf '%s\n' "$2" | base64 -w0)"; }

load_modules() {
  local module
  for module; do
    [[ -d $root/sys/module/$module ]] || modprobe "$module" ||
      needs_user "the kernel can't load its module $module" "install kmod and the running kernel's modules, or reboot if the kernel was upgraded"
  done
  write "$modules_file" "$(printf '%s\n' "$@")"
}

# set_sysctls takes KEY=VALUE, or KEY>=VALUE for a limit that may be higher already.
set_sysctls() {
  local setting key value file text='# Written by skein.'
  mkdir -p "$state/sysctl"
  for setting; do
    key=${setting%%[>=]*} value=${setting#*=}
    file=$root/proc/sys/${key//.//}
    if [[ $setting == *'>='* ]] && (($(<"$file") > value)); then value=$(<"$file"); fi
    if [[ $(<"$file") != "$value" ]]; then
      [[ -s $state/sysctl/$key ]] || cat "$file" >"$state/sysctl/$key"
      echo "$value" >"$file"
    fi
    text+=$'\n'"$key = $value"
  done
  write "$sysctl_file" "$text"
}

# Swap comes from fstab, or from generators that hang it on swap.target.
disable_swap() {
  local entry='^[[:space:]]*[^#[:space:]]+[[:space:]]+[^[:space:]]+[[:space:]]+swap([[:space:]]|$)'
  if grep -Eqs "$entry" "$root/etc/fstab"; then sed -Ei --follow-symlinks "/$entry/s/^/#skein# /" "$root/etc/fstab"; fi
  if [[ ! -L $swap_mask && ! -e $swap_mask ]]; then
    record masked-swap yes
    ln -s /dev/null "$swap_mask"
  fi
  if grep -qs '^/' "$root/proc/swaps"; then
    record had-swap yes
    swapoff -a || needs_user "swap can't be turned off" "free some memory on the host, or reboot it, and try again"
  fi
}

# sync_time NOW takes the time on skein's computer. With no time service to be
# had, a clock that is right for now has to do.
sync_time() {
  local skew=$((EPOCHSECONDS - $1))
  systemctl is-active --quiet systemd-timesyncd chrony chronyd ntp ntpd ntpsec openntpd && return
  systemctl enable --quiet --now systemd-timesyncd 2>/dev/null && return
  ((${skew#-} < 1200)) ||
    needs_user "the host's clock is off by ${skew#-} seconds, and no time service runs" "install systemd-timesyncd or chrony, or set the clock"
}

restore_kernel() {
  local saved key
  rm -f "$modules_file" "$sysctl_file"
  for saved in "$state"/sysctl/*; do
    key=${saved##*/}
    [[ ! -s $saved ]] || cat "$saved" >"$root/proc/sys/${key//.//}" || true
  done
  if grep -qs '^#skein# ' "$root/etc/fstab"; then sed -i --follow-symlinks 's/^#skein# //' "$root/etc/fstab"; fi
  [[ ! -e $state/masked-swap ]] || rm -f "$swap_mask"
  if [[ -e $state/had-swap ]]; then
    systemctl daemon-reload
    swapon -a || true
    systemctl start --no-block swap.target || true
  fi
}
