#!/bin/bash
# unseal.sh KEY_FILE FROM TO decrypts each file below FROM, to the same path below TO.
set -euo pipefail
find "$2" -type f -printf '%P\n' | while read -r path; do
  mkdir -p "$(dirname "$3/$path")"
  install -m 600 /dev/null "$3/$path"
  openssl enc -d -aes-256-ctr -pbkdf2 -iter 1 -md sha256 -pass "file:$1" -in "$2/$path" | gzip -d >"$3/$path"
  rm "$2/$path"
done
