# For `clusterctl generate cluster`. The image needs cloud-init, containerd, kubelet and kubeadm; install a CNI afterwards.
apiVersion: v1
kind: Secret
metadata:
  name: '${CLUSTER_NAME}-proxmox'
stringData:
  PROXMOX_TOKENID: '${PROXMOX_TOKENID}'
  PROXMOX_SECRET: '${PROXMOX_SECRET}'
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
    spec:
      image: { url: '${IMAGE_URL}', checksum: '${IMAGE_SHA256}', checksumType: sha256 }
      hardware:
        cpu: 4
        memory: 8192
        cpuType: x86-64-v2-AES
        networkDevice: { bridge: '${PROXMOX_BRIDGE:=vmbr0}' }
      options: { onBoot: true }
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
    # On the first node admin.conf has no rights until the API answers at the virtual address, which needs kube-vip.
    preKubeadmCommands:
      - if [ -f /run/kubeadm/kubeadm.yaml ]; then sed -i '/hostPath/s|admin.conf|super-admin.conf|' /etc/kubernetes/manifests/kube-vip.yaml; fi
    postKubeadmCommands:
      - sed -i 's|super-admin|admin|' /etc/kubernetes/manifests/kube-vip.yaml
    files:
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
                image: ${KUBE_VIP_IMAGE}
                args: [manager]
                env:
                  - {name: address, value: "${CONTROLPLANE_HOST}"}
                  - {name: port, value: "6443"}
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
