# Downloads official programs into the staging folder.
#
# ca: certificates to trust beside the host's own

# get URL FILE
get() {
  local said status=0 options=(--proto-redir '=https')
  [[ $1 == https:* ]] || options=(--proto-redir '=http,https')
  [[ -z $ca ]] || options+=(--cacert "$staging/ca.crt")
  said=$(curl -q -fsSL --retry 3 --connect-timeout 20 --speed-limit 1024 --speed-time 60 "${options[@]}" -o "$2" --url "$1" 2>&1) || status=$?
  said="download $1: ${said%%$'\n'*}"
  case $status in
    0) ;;
    18 | 52 | 55 | 92) echo "$said" >&2; exit 1 ;; # cut short, and worth another try
    22) needs_user "$said" "check that spec.version exists, and that any mirror in spec.install has it" ;;
    23) needs_user "$said" "free some space on the host and try again" ;;
    60 | 77) needs_user "$said" "give the mirror's certificate authority as install.ca" ;;
    *) needs_user "$said" "check the host's network and spec.proxy, or install from a bundle" ;;
  esac
}

trust_mirrors() {
  [[ -z $ca ]] || { cat /etc/ssl/certs/ca-certificates.crt 2>/dev/null || true; printf '\n%s\n' "$ca"; } >"$staging/ca.crt"
}

# download URL CHECKSUM_URL FOLDER PROGRAM [MEMBER...] takes a program, or the
# members of an archive.
download() {
  local url=$1 dir=$staging/$3 program=$4 file=$staging/download published actual
  get "$2" "$file.sum"
  get "$url" "$file"
  published=$(awk -v name="${url##*/}" '{ sub(/^.*[*\/]/, "", $2) } length($1) == 64 && (NF == 1 || $2 == "" || $2 == name) { print $1; exit }' "$file.sum")
  actual=$(sha256sum <"$file")
  [[ ${actual%% *} == "$published" ]] ||
    needs_user "$url doesn't match its published checksum" "check the mirror or proxy that served it; nothing of it was installed"
  mkdir -p "$dir"
  if [[ $program ]]; then
    mv "$file" "$dir/$program"
    chmod 755 "$dir/$program"
  else
    tar -xzf "$file" --no-same-owner --strip-components=1 -C "$dir" "${@:5}"
  fi
}
