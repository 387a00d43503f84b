# Unpacks part of a bundle from standard input into the staging folder.
#
# size: its bytes
# checksums: a list for sha256sum
# bundle: its path on skein's computer

stage $((size + (64 << 20)))
tar -x --no-same-owner --touch -C "$staging"
if ! wrong=$(cd "$staging" && sha256sum --check --quiet <<<"$checksums" 2>/dev/null); then
  needs_user "$bundle is damaged: ${wrong%%:*} doesn't match its checksum" \
    "import the bundle again, or make a new one with \`skein bundle build\`"
fi
