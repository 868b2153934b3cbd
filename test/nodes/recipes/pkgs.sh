#!/bin/sh
# A stand-in for pkgs.k8s.io: a signed flat repository, whose packages have the upstream names, paths and units.
set -eu
tools=$1/tools programs=$2/v1.34.3/bin
export GNUPGHOME="$3/gnupg"
trap 'gpgconf --kill gpg-agent' EXIT
mkdir -p core:/stable:/v1.34/deb
cd core:/stable:/v1.34/deb

text() { install -D -m 644 /dev/stdin "package/$1"; }
pack() {
  printf 'Package: %s\nVersion: %s\nDepends: %s\nArchitecture: amd64\nMaintainer: Nobody\nDescription: A stand-in\n' "$@" |
    text DEBIAN/control
  dpkg-deb -Znone --build package .
  rm -r package
}

mkdir -p package/opt/cni
cp -r "$tools/usr/lib/cni" package/opt/cni/bin
pack kubernetes-cni 1.1.1-1.1 libc6

install -D "$programs/kubectl" package/usr/bin/kubectl
pack kubectl 1.34.3-1.1 libc6

install -D "$programs/kubelet" package/usr/bin/kubelet
text usr/lib/systemd/system/kubelet.service <<'END'
[Unit]
Wants=network-online.target
After=network-online.target

[Service]
ExecStart=/usr/bin/kubelet
Restart=always
StartLimitInterval=0
RestartSec=10

[Install]
WantedBy=multi-user.target
END
pack kubelet 1.34.3-1.1 'iptables, kubernetes-cni, mount, util-linux, libc6'

install -D "$programs/kubeadm" package/usr/bin/kubeadm
text usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf <<'END'
[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
END
pack kubeadm 1.34.3-1.1 libc6

dpkg-scanpackages . >Packages
printf 'Date: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru)" "$(sha256sum <Packages | head -c 64)" "$(wc -c <Packages)" |
  gpg --clearsign >InRelease
gpg --armor --export >Release.key
