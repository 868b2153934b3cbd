#!/bin/sh
# vX.Y.Z/bin/: the programs of each version, from conda-forge.
set -eu
for version in 1.33.4 1.34.3; do
  micromamba create -y -q -p "$PWD/v$version" --override-channels -c conda-forge \
    kubernetes-server=$version kubernetes-node=$version kubernetes-client=$version
  for program in kubeadm kubelet kubectl; do
    sha256sum <v$version/bin/$program | head -c 64 >v$version/bin/$program.sha256
  done
done
