#!/bin/sh
# root/: Debian 13 as a cloud image has it, with no containerd, Kubernetes or guest agent.
set -eu
packages=systemd-sysv,systemd-resolved,udev,dbus,netplan.io,cloud-init,curl,ca-certificates,python3
packages=$packages,iproute2,iputils-ping,kmod,procps,sudo,openssh-client,openssl,e2fsprogs
mmdebstrap --mode=root --variant=apt --include=$packages --dpkgopt=force-unsafe-io \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' \
  --customize-hook='chroot "$1" systemctl enable systemd-networkd systemd-resolved' \
  trixie root 'deb http://deb.debian.org/debian trixie main'
