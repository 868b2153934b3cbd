#!/bin/bash
# What a VM of a KubernetesCluster runs at its first boot: `bake`, `found` or `join`. Its log is /var/log/slipway.log.
set -euo pipefail
HERE=$(dirname "$0")
LOG=/var/log/slipway.log
exec >>"$LOG" 2>&1
. /etc/slipway/settings
. "$HERE/install.sh"
. "$HERE/join.sh"

# The guest agent's get-osinfo passes on these two fields, and takes a far smaller privilege than reading a file would.
report() {
  {
    grep -v '^VARIANT' /usr/lib/os-release
    printf 'VARIANT_ID=slipway-%s\nVARIANT="%s"\n' "$1" "$(printf %s "$2" | tr -c '[:print:]' ' ' | tr '"$`\\' "'...")"
  } >/etc/os-release.new
  mv /etc/os-release.new /etc/os-release
}

stop_reporting() { ln -sf ../usr/lib/os-release /etc/os-release; }

step() {
  echo "== $1"
  STEP=$1
  report working "$1."
}

fail() {
  echo "$1"
  report failed "$1"
  trap - EXIT
  # A guest that could download nothing has no agent.
  systemctl is-active -q qemu-guest-agent || exec python3 "$HERE/agent.py" "$1"
  exit 1
}

last_error() {
  tac "$LOG" | sed '/^== /Q' | grep -E -i -m1 '^(E:|Err|curl:|ctr:|\s*\[ERROR|failed)|error' || tail -n1 "$LOG"
}

check_network() {
  step 'Checking the network'
  ADDRESS=$(ip -4 -o address show dev eth0 | awk -F '[ /]+' 'NR == 1 { print $4 }')
  [ -n "$ADDRESS" ] || fail 'No DHCP server gave eth0 an address. Check the bridge and the VLAN, or set network.addresses.'
  local holder gateway
  if holder=$(python3 "$HERE/arp.py" 0.0.0.0 "$ADDRESS" 1); then
    fail "Its address $ADDRESS is in use by the device $holder. Take it out of network.addresses."
  fi
  gateway=$(ip -4 route show default dev eth0 | awk 'NR == 1 { print $3 }')
  [ -z "$gateway" ] || python3 "$HERE/arp.py" "$ADDRESS" "$gateway" 20 ||
    fail "The gateway $gateway does not answer. Check network.gateway, the bridge and the VLAN."
}

bake() {
  step 'Cleaning the disk'
  cloud-init status --wait || true
  apt-get clean
  cloud-init clean --logs --machine-id
  rm -f /etc/netplan/50-cloud-init.yaml /etc/ssh/ssh_host_* /var/lib/dbus/machine-id
    truncate -s 0 "$LOG"
  fstrim -a || true

}

trap 'fail "$STEP failed: $(last_error)"' EXIT
check_network
# A node that is no clone of a template installs all by itself.
[ -e "/var/lib/slipway/installed-$VERSION" ] || install_kubernetes
"$1"
stop_reporting
trap - EXIT
if [ "$1" = bake ]; then sync && systemctl poweroff; fi
