#!/bin/sh
# boot.sh UPPER LOWER STATE: becomes a guest. It runs in the guest's folder, and in its network and mount namespaces.
set -eu
name=${PWD##*/}
"${0%/*}/cgroups.sh" enter "$name" $$
mkdir -p root work
# The disk outlives a guest but not the test, so nothing need wait for a sync.
mount -t overlay -o "volatile,index=off,upperdir=$1,lowerdir=$2,workdir=$PWD/work" overlay root

# Of the sysctls, a guest can write only those of its own network.
export SYSTEMD_NSPAWN_API_VFS_WRITABLE=network SYSTEMD_NSPAWN_LOCK=0
exec systemd-nspawn --quiet --register=no --keep-unit --machine="$name" --hostname=localhost --directory=root \
  --console=read-only --link-journal=no --resolv-conf=off --timezone=off --uuid="$(cat hardware/product_uuid)" \
  --capability=CAP_NET_ADMIN --system-call-filter='@keyring bpf' --bind="$PWD/hardware:/dev/hardware" \
  --bind="$3/containerd:/var/lib/containerd" --bind="$3/kubelet:/var/lib/kubelet" /usr/local/lib/guest/init
