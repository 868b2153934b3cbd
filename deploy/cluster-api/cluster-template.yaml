# For `clusterctl generate cluster`. Nodes stay NotReady until you install a CNI, such as Flannel or Cilium, for POD_CIDR.
apiVersion: v1
kind: Secret
metadata:
  name: '${CLUSTER_NAME}-proxmox'
stringData:
  PROXMOX_TOKENID: '${PROXMOX_TOKENID}'
  PROXMOX_SECRET: '${PROXMOX_SECRET}'
---
apiVersion: v1
kind: Secret
metadata:
  name: '${CLUSTER_NAME}-install'
  labels: { clusterctl.cluster.x-k8s.io/move: '' }
stringData:
  # For a stock Ubuntu or Debian image. One that has kubeadm is left as it is.
  install-kubeadm.sh: |
    set -eu
    if command -v kubeadm; then exit 0; fi
    version=$(echo "$1" | tr -d v)
    packages="https://pkgs.k8s.io/core:/stable:/$(echo "$1" | cut -d. -f1,2)/deb/"

    printf 'overlay\nbr_netfilter\n' > /etc/modules-load.d/kubernetes.conf
    modprobe -a overlay br_netfilter
    printf 'net.ipv4.ip_forward=1\nnet.bridge.bridge-nf-call-iptables=1\n' > /etc/sysctl.d/kubernetes.conf
    sysctl -p /etc/sysctl.d/kubernetes.conf

    export DEBIAN_FRONTEND=noninteractive
    mkdir -p /etc/apt/keyrings /etc/containerd
    curl -fsSL --retry 5 -o /etc/apt/keyrings/kubernetes.asc "$packages"Release.key
    echo "deb [signed-by=/etc/apt/keyrings/kubernetes.asc] $packages /" > /etc/apt/sources.list.d/kubernetes.list
    apt-get update
    apt-get install -y -o DPkg::Lock::Timeout=300 containerd conntrack "kubeadm=$version-*" "kubelet=$version-*" "kubectl=$version-*"
    apt-mark hold kubeadm kubelet kubectl
    # Debian's containerd looks in /usr/lib/cni, but kubernetes-cni and pod networks put their plugins in /opt/cni/bin.
    containerd config default | sed 's/SystemdCgroup = false/SystemdCgroup = true/; s|/usr/lib/cni|/opt/cni/bin|' > /etc/containerd/config.toml
    systemctl restart containerd
    systemctl enable kubelet
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: '${CLUSTER_NAME}'
spec:
  clusterNetwork:
    pods:
      cidrBlocks: ['${POD_CIDR:=10.244.0.0/16}']
  infrastructureRef: { apiGroup: infrastructure.cluster.x-k8s.io, kind: ProxmoxCluster, name: '${CLUSTER_NAME}' }
  controlPlaneRef: { apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: '${CLUSTER_NAME}' }
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxCluster
metadata:
  name: '${CLUSTER_NAME}'
spec:
  controlPlaneEndpoint: { host: '${CONTROLPLANE_HOST}', port: 6443 }
  serverRef:
    endpoint: '${PROXMOX_URL}'
    secretRef: { name: '${CLUSTER_NAME}-proxmox' }
    tls:
      fingerprints: ['${PROXMOX_FINGERPRINT}']
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachineTemplate
metadata:
  name: '${CLUSTER_NAME}'
spec:
  template:
    metadata:
      # A machine on a dead host does not hold up its replacement.
      annotations: { slipway/release: '' }
    spec:
      image:
        url: '${IMAGE_URL:=https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-amd64.img}'
        checksum: ${IMAGE_SHA256:=""}
      hardware:
        cpu: 4
        memory: 8192
        cpuType: x86-64-v2-AES
        networkDevice: { bridge: '${PROXMOX_BRIDGE:=vmbr0}' }
      options: { onBoot: true }
      cloudInit:
        user:
          ssh_authorized_keys:
            - ${SSH_AUTHORIZED_KEY:=""}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: '${CLUSTER_NAME}'
spec:
  version: '${KUBERNETES_VERSION}'
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  machineTemplate:
    spec:
      infrastructureRef:
        { apiGroup: infrastructure.cluster.x-k8s.io, kind: ProxmoxMachineTemplate, name: '${CLUSTER_NAME}' }
  kubeadmConfigSpec:
    # The seed's instance id is the VM's UUID, so the nodes need no cloud controller.
    initConfiguration:
      nodeRegistration:
        kubeletExtraArgs: [{ name: provider-id, value: 'proxmox://{{ ds.meta_data.instance_id }}' }]
    joinConfiguration:
      nodeRegistration:
        kubeletExtraArgs: [{ name: provider-id, value: 'proxmox://{{ ds.meta_data.instance_id }}' }]
    preKubeadmCommands:
      - sh /run/install-kubeadm.sh {{ ds.meta_data.kubernetes_version }}
      # On the first node admin.conf has no rights until the API answers at the virtual address, which needs kube-vip.
      - if [ -f /run/kubeadm/kubeadm.yaml ]; then sed -i '/hostPath/s|admin.conf|super-admin.conf|' /etc/kubernetes/manifests/kube-vip.yaml; fi
    postKubeadmCommands:
      - sed -i 's|super-admin|admin|' /etc/kubernetes/manifests/kube-vip.yaml
    files:
      - path: /run/install-kubeadm.sh
        contentFrom: { secret: { name: '${CLUSTER_NAME}-install', key: install-kubeadm.sh } }
      - path: /etc/kubernetes/manifests/kube-vip.yaml
        content: |
          apiVersion: v1
          kind: Pod
          metadata: {name: kube-vip, namespace: kube-system}
          spec:
            hostNetwork: true
            hostAliases: [{ip: 127.0.0.1, hostnames: [kubernetes]}]
            volumes:
              - name: kubeconfig
                hostPath: {path: /etc/kubernetes/admin.conf}
            containers:
              - name: kube-vip
                image: ${KUBE_VIP_IMAGE:=ghcr.io/kube-vip/kube-vip:v1.0.1}
                args: [manager]
                env:
                  - {name: address, value: "${CONTROLPLANE_HOST}"}
                  - {name: port, value: "6443"}
                  - {name: vip_subnet, value: "32"}
                  - {name: cp_enable, value: "true"}
                  - {name: vip_arp, value: "true"}
                  - {name: vip_leaderelection, value: "true"}
                securityContext:
                  capabilities: {add: [NET_ADMIN, NET_RAW]}
                volumeMounts: [{name: kubeconfig, mountPath: /etc/kubernetes/admin.conf}]
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: '${CLUSTER_NAME}-workers'
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs: [{ name: provider-id, value: 'proxmox://{{ ds.meta_data.instance_id }}' }]
      preKubeadmCommands:
        - sh /run/install-kubeadm.sh {{ ds.meta_data.kubernetes_version }}
      files:
        - path: /run/install-kubeadm.sh
          contentFrom: { secret: { name: '${CLUSTER_NAME}-install', key: install-kubeadm.sh } }
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: '${CLUSTER_NAME}-workers'
spec:
  clusterName: '${CLUSTER_NAME}'
  replicas: ${WORKER_MACHINE_COUNT}
  selector:
    matchLabels: {}
  template:
    spec:
      clusterName: '${CLUSTER_NAME}'
      version: '${KUBERNETES_VERSION}'
      bootstrap:
        configRef:
          { apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfigTemplate, name: '${CLUSTER_NAME}-workers' }
      infrastructureRef:
        { apiGroup: infrastructure.cluster.x-k8s.io, kind: ProxmoxMachineTemplate, name: '${CLUSTER_NAME}' }
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: '${CLUSTER_NAME}'
spec:
  clusterName: '${CLUSTER_NAME}'
  selector:
    matchLabels: { cluster.x-k8s.io/cluster-name: '${CLUSTER_NAME}' }
  checks:
    # The first machine waits for its image to download, and each installs packages.
    nodeStartupTimeoutSeconds: 1800
    # Not Ready=False, which is what every node says until there is a CNI.
    unhealthyNodeConditions:
      - { type: Ready, status: Unknown, timeoutSeconds: 300 }
  remediation:
    triggerIf: { unhealthyLessThanOrEqualTo: 50% }
