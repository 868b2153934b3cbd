# Starts a cluster, or joins one. Slipway has written kubeadm's config, and for a server the cluster's keys.

CONFIG=/etc/slipway/kubeadm.yaml
SNAPSHOT=/var/lib/slipway/snapshot.db

found() {
  local holder
  if holder=$(python3 "$HERE/arp.py" 0.0.0.0 "$API" 2); then
    fail "The API's address $API is in use by the device $holder. Free it, or delete the cluster and choose another network.api."
  fi
  prepare_node
  if [ -n "$RESTORES" ]; then restore_etcd; fi
  step 'Running kubeadm init'
  kubeadm init --config "$CONFIG" --skip-token-print
  finish_server
}

join() {
  step "Reaching the API at $API"
  curl -fsS -o /dev/null --cacert /etc/slipway/ca.crt --retry 40 --retry-delay 3 --retry-all-errors -m 5 \
    "https://$API:6443/readyz"
  prepare_node
  step 'Running kubeadm join'
  kubeadm join --config "$CONFIG"
  if [ "$ROLE" = server ]; then finish_server; fi
  rm /etc/slipway/discovery.conf
}

open_seed() {
  step 'Decrypting its keys'
  # At each boot, cloud-init notes the serial number in a log that every user may read.
  echo 'z /run/cloud-init/ds-identify.log 0600' >/etc/tmpfiles.d/slipway.conf
  systemd-tmpfiles --create /etc/tmpfiles.d/slipway.conf
  "$HERE/unseal.sh" /sys/class/dmi/id/product_serial /var/lib/slipway/sealed / ||
    fail "The VM's SMBIOS serial number is not the key to its seed. Leave the VM's smbios1 as Slipway sets it, and retry."
}

prepare_node() {
  open_seed
  step 'Preparing the node'
  sed -i "s/NODE_ADDRESS/$ADDRESS/" "$CONFIG"
  systemctl enable kubelet
  if [ "$ROLE" = server ]; then systemctl restart keepalived; fi
}

restore_etcd() {
  step "Restoring etcd's snapshot"
  local peer=https://$ADDRESS:2380
  # With a higher revision, kubelets and controllers that have seen later ones read everything again.
  local restore=(snapshot restore "$SNAPSHOT" --data-dir /var/lib/etcd --name "$NAME" --initial-cluster "$NAME=$peer"
    --initial-advertise-peer-urls "$peer" --initial-cluster-token "$NAME" --bump-revision 1000000000 --mark-compacted)
  local run=(ctr -n k8s.io run --rm --mount type=bind,src=/var/lib,dst=/var/lib,options=rbind:rw "$(images | grep /etcd:)")
  # Only etcdutl restores from etcd 3.6 on, and not every image of 3.5 has it.
  "${run[@]}" etcdutl /usr/local/bin/etcdutl "${restore[@]}" || "${run[@]}" etcdctl /usr/local/bin/etcdctl "${restore[@]}"
  rm "$SNAPSHOT"
}

# Only kubeadm knows which CoreDNS goes with its version. The annotation also says that kubeadm has finished.
finish_server() {
  step 'Marking its Node'
  sync
  local try
  for try in $(seq 30); do
    kubectl --kubeconfig /etc/kubernetes/admin.conf annotate --overwrite node "$NAME" \
      "slipway/coredns-image=$(images | grep /coredns:)" && return
    sleep 2
  done
  return 1
}
