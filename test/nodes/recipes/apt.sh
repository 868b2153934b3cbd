#!/bin/sh
# debian/: a small Debian mirror, signed by the test's key. trust/: a layer that makes the stock tree trust the mirror.
set -eu
stock=$1/root debian=$2 keys=$3
export GNUPGHOME="$keys/gnupg"
trap 'gpgconf --kill gpg-agent' EXIT

index=main/binary-amd64/Packages
install -D -m 644 "$debian/Packages" debian/dists/trixie/$index
cp -al "$debian/debs" debian
(
  cd debian/dists/trixie
  printf 'Suite: stable\nCodename: trixie\nComponents: main\nArchitectures: amd64\nDate: %s\nSHA256:\n %s %s %s\n' \
    "$(date -Ru)" "$(sha256sum <$index | head -c 64)" "$(wc -c <$index)" $index | gpg --clearsign >InRelease
)

extend() { cat "$stock/$1" "$2" | install -D -m 644 /dev/stdin "trust/$1"; }
extend usr/share/keyrings/debian-archive-keyring.gpg "$keys/archive.gpg"
extend etc/ssl/certs/ca-certificates.crt "$keys/ca.crt"
install -D -m 644 "$keys/archive.gpg" trust/etc/apt/trusted.gpg.d/mirror.gpg
install -D -m 644 "$keys/ca.crt" trust/usr/local/share/ca-certificates/mirror.crt
