#!/bin/sh
# The mirror's keys: gnupg/ and archive.gpg sign its packages, and tls.crt serves HTTPS under the upstream names.
set -eu
mkdir -m 700 gnupg
export GNUPGHOME="$PWD/gnupg"
gpg --batch --passphrase '' --quick-generate-key 'Test mirror' rsa3072 sign never
gpg --export >archive.gpg
gpgconf --kill gpg-agent
certificate() { openssl req -x509 -days 3650 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 "$@"; }
certificate -subj '/CN=Test mirror CA' -keyout ca.key -out ca.crt
certificate -subj '/CN=Test mirror' -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \
  -addext basicConstraints=CA:FALSE \
  -addext subjectAltName=DNS:deb.debian.org,DNS:dl.k8s.io,DNS:pkgs.k8s.io,DNS:registry.k8s.io,DNS:ghcr.io
rm ca.key
