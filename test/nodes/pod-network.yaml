# flanneld, with the bridge plugin in place of flannel's own, which cannot be had from a package.
apiVersion: v1
kind: ServiceAccount
metadata: { name: flannel, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: flannel }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin }
subjects: [{ kind: ServiceAccount, name: flannel, namespace: kube-system }]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: flannel, namespace: kube-system }
spec:
  selector:
    matchLabels: { app: flannel }
  template:
    metadata:
      labels: { app: flannel }
    spec:
      serviceAccountName: flannel
      hostNetwork: true
      tolerations: [{ operator: Exists }]
      volumes: [{ name: cni, hostPath: { path: /etc/cni/net.d } }]
      containers:
        - name: flannel
          image: ghcr.io/flannel-io/flannel:v0.27.4
          env: [{ name: NODE_NAME, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }]
          securityContext:
            capabilities: { add: [NET_ADMIN, NET_RAW] }
          volumeMounts: [{ name: cni, mountPath: /etc/cni/net.d }]
          command:
            - sh
            - -ec
            - |
              echo '{"Network": "10.244.0.0/16", "Backend": {"Type": "vxlan"}}' >/tmp/network.json
              (
                until [ -f /run/flannel/subnet.env ]; do sleep 1; done
                . /run/flannel/subnet.env
                cat >/etc/cni/net.d/10-flannel.conflist <<END
              {"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true,
                "mtu": $FLANNEL_MTU, "ipam": {"type": "host-local", "subnet": "${FLANNEL_SUBNET%.*}.0/24"}}]}
              END
              ) &
              exec /opt/bin/flanneld --ip-masq --kube-subnet-mgr --net-config-path=/tmp/network.json
