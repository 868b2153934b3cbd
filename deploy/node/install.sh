# Turns a stock Debian or Ubuntu into a Kubernetes node that needs no download to join.

install_kubernetes() {
  if [ -s /usr/local/share/ca-certificates/slipway-mirror.crt ]; then update-ca-certificates; fi
  install_packages
  install_programs
  configure_runtime
  pull_images
  mkdir -p /var/lib/slipway
  sync
  touch "/var/lib/slipway/installed-$VERSION"
}

install_packages() {
  step 'Installing packages'
  local apt=(apt-get -qy -o DPkg::Lock::Timeout=300 -o Acquire::Retries=2 -o APT::Update::Error-Mode=any)
  if [ -n "$PACKAGES_MIRROR" ]; then
    (
      . /usr/lib/os-release
      if [ "$ID" = ubuntu ]; then
        printf 'deb %s %s main universe\n' "$PACKAGES_MIRROR" "$VERSION_CODENAME" "$PACKAGES_MIRROR" "$VERSION_CODENAME-updates"
      else
        printf 'deb %s %s main\n' "$PACKAGES_MIRROR" "$VERSION_CODENAME"
      fi
    ) >/etc/slipway/sources.list
    apt+=(-o Dir::Etc::SourceList=/etc/slipway/sources.list -o Dir::Etc::SourceParts=-)
  fi
  export DEBIAN_FRONTEND=noninteractive
  dpkg --configure -a
  "${apt[@]}" update
  "${apt[@]}" install --no-install-recommends containerd containernetworking-plugins conntrack ethtool iptables \
    keepalived nftables qemu-guest-agent
  systemctl start --no-block qemu-guest-agent
  # An unattended upgrade would restart the runtime of every node in the same night.
  apt-mark hold containerd keepalived
}

install_programs() {
  local program url download=(curl -fsSL --retry 3 --connect-timeout 20 --speed-limit 1000 --speed-time 60)
  for program in kubeadm kubelet kubectl; do
    url=$PROGRAMS_MIRROR/release/$VERSION/bin/linux/amd64/$program
    step "Downloading $url"
    "${download[@]}" -o "/var/tmp/$program" "$url"
    "${download[@]}" -o /var/tmp/sha256 "$url.sha256"
    [ "$(sha256sum <"/var/tmp/$program" | head -c 64)" = "$(head -c 64 /var/tmp/sha256)" ] ||
      fail "$url does not match its published checksum. Check the mirror."
    chmod 755 "/var/tmp/$program"
    mv "/var/tmp/$program" /usr/local/bin/
  done
  cp "$HERE/kubelet.service" /etc/systemd/system/
}

configure_runtime() {
  step 'Configuring containerd'
  printf 'overlay\nbr_netfilter\n' >/etc/modules-load.d/kubernetes.conf
  modprobe -a overlay br_netfilter
  printf 'net.ipv4.ip_forward=1\nnet.bridge.bridge-nf-call-iptables=1\n' >/etc/sysctl.d/kubernetes.conf
  sysctl -p /etc/sysctl.d/kubernetes.conf
  # A Node that registers anew may be given another range, so flannel writes this file again after each boot.
  echo 'r! /etc/cni/net.d/10-flannel.conflist' >/etc/tmpfiles.d/flannel.conf

  # Pod networks put their own plugins into this folder.
  mkdir -p /opt/cni/bin /etc/cni/net.d /etc/containerd/certs.d
  ln -sf /usr/lib/cni/* /opt/cni/bin/
  if [ -n "$IMAGES_MIRROR" ]; then
    mkdir -p /etc/containerd/certs.d/_default
    # containerd 1.7 ignores a file that has no host table.
    printf 'server = "%s"\n[host."%s"]\n' "$IMAGES_MIRROR" "$IMAGES_MIRROR" >/etc/containerd/certs.d/_default/hosts.toml
  fi
  cat >/etc/containerd/config.toml <<END
version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$(images | grep /pause:)"

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/opt/cni/bin"

[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "/etc/containerd/certs.d"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { SystemdCgroup = true }
END
  systemctl daemon-reload
  systemctl restart containerd
}

images() { kubeadm config images list --kubernetes-version "$VERSION"; }

pull_images() {
  local image
  for image in $(images) "$FLANNEL_IMAGE"; do
    step "Pulling $image"
    pull "$image" || pull "$image" || pull "$image"
  done
}

pull() { ctr -n k8s.io images pull --hosts-dir /etc/containerd/certs.d "$1" >/dev/null; }
