#!/bin/sh
# debs/: what a node installs on top of the stock tree. tools/: what the images are made of, unpacked.
set -eu
home=$PWD stock=$1/root
mkdir -p lists/partial debs/partial more
keyring=$stock/usr/share/keyrings/debian-archive-keyring.gpg
echo "deb [signed-by=$keyring] http://deb.debian.org/debian trixie main" >sources.list
apt() {
  apt-get -o Dir::Etc::SourceList="$home/sources.list" -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$home/lists" \
    -o Dir::State::Status="$stock/var/lib/dpkg/status" -o Dir::Cache="$home" -o Dir::Cache::Archives="$home/debs" \
    -o APT::Sandbox::User=root -o Debug::NoLocking=1 --yes --no-install-recommends "$@"
}
apt update
apt install --download-only containerd containernetworking-plugins keepalived qemu-guest-agent conntrack iptables \
  nftables ethtool gpg socat
(cd more && apt download etcd-server etcd-client busybox-static)
for deb in more/*.deb debs/*.deb; do dpkg-deb -x "$deb" tools; done
rm -r more lists debs/partial
# apt escapes the colon of an epoch, and would escape that again in a URL.
for deb in debs/*%3a*; do mv "$deb" "$(echo "$deb" | sed 's/_[0-9]*%3a/_/')"; done
dpkg-scanpackages debs >Packages
