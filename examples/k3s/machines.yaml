# Three k3s servers and three workers, on static addresses. docs/recipes.md says what to fill in.
apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: InClusterIPPool
metadata: { name: nodes }
spec: { addresses: [192.0.2.10-192.0.2.49], prefix: 24, gateway: 192.0.2.1 }
---
apiVersion: v1
kind: Secret
metadata: { name: k3s, annotations: { slipway/from-file: value=user-data.jinja } }
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachineTemplate
metadata: { name: cp }
spec:
  template:
    spec:
      image:
        url: https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-amd64.img
      hardware: { cpu: 2, memory: 4096, disk: 40G }
      network: { nameServer: 192.0.2.1 }
      options: { onBoot: true }
      cloudInit:
        user:
          ssh_authorized_keys: ['${SSH_PUBLIC_KEY}']
          write_files:
            - { path: /etc/rancher/k3s/token, permissions: '0600', content: '${K3S_TOKEN}' }
            - { path: /etc/rancher/k3s/agent-token, permissions: '0600', content: '${K3S_AGENT_TOKEN}' }
---
# The servers' token gives full control of the cluster, so workers get only their own.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachineTemplate
metadata: { name: worker }
spec:
  template:
    spec:
      image:
        url: https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-amd64.img
      hardware: { cpu: 2, memory: 4096, disk: 40G }
      network: { nameServer: 192.0.2.1 }
      options: { onBoot: true }
      cloudInit:
        user:
          ssh_authorized_keys: ['${SSH_PUBLIC_KEY}']
          write_files: [{ path: /etc/rancher/k3s/token, permissions: '0600', content: '${K3S_AGENT_TOKEN}' }]
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: cp
  annotations: { slipway/naming: ordinal, slipway/ip-pool: InClusterIPPool/nodes, slipway/require-kubeconfig: 'true' }
spec:
  replicas: 3
  template:
    spec:
      bootstrap: { dataSecretName: k3s }
      infrastructureRef: { kind: ProxmoxMachineTemplate, name: cp }
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: worker
  annotations: { slipway/heal-after: 10m, slipway/ip-pool: InClusterIPPool/nodes, slipway/require-kubeconfig: 'true' }
spec:
  replicas: 3
  template:
    spec:
      bootstrap: { dataSecretName: k3s }
      infrastructureRef: { kind: ProxmoxMachineTemplate, name: worker }
