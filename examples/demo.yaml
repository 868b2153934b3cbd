# Three control-plane machines, one to a host, and two workers. `slipway demo` applies this file to its simulator.
# For a real cluster, export the four variables: slipway apply -f demo.yaml --env
apiVersion: v1
kind: Secret
metadata:
  name: proxmox
stringData:
  PROXMOX_TOKENID: '${PROXMOX_TOKENID}'
  PROXMOX_SECRET: '${PROXMOX_SECRET}'
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxCluster
metadata:
  name: demo
spec:
  serverRef:
    endpoint: '${PROXMOX_URL}'
    secretRef: { name: proxmox }
    tls:
      fingerprints: ['${PROXMOX_FINGERPRINT}']
  machineImages:
    - name: ubuntu
      versions:
        - version: '24.04'
          sourceURL: https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-amd64.img
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: control-1
  labels: { cluster.x-k8s.io/control-plane: '' }
spec:
  image: { name: ubuntu, version: '24.04' }
  hardware: { cpu: 2, memory: 4096, disk: 40G }
  network:
    ipConfig: { ip: 192.0.2.11/24, gateway: 192.0.2.1 }
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: control-2
  labels: { cluster.x-k8s.io/control-plane: '' }
spec:
  image: { name: ubuntu, version: '24.04' }
  hardware: { cpu: 2, memory: 4096, disk: 40G }
  network:
    ipConfig: { ip: 192.0.2.12/24, gateway: 192.0.2.1 }
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: control-3
  labels: { cluster.x-k8s.io/control-plane: '' }
spec:
  image: { name: ubuntu, version: '24.04' }
  hardware: { cpu: 2, memory: 4096, disk: 40G }
  network:
    ipConfig: { ip: 192.0.2.13/24, gateway: 192.0.2.1 }
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: worker-1
spec:
  image: { name: ubuntu, version: '24.04' }
  hardware: { cpu: 8, memory: 16384, disk: 100G }
  network:
    ipConfig: { ip: 192.0.2.21/24, gateway: 192.0.2.1 }
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: worker-2
spec:
  image: { name: ubuntu, version: '24.04' }
  hardware: { cpu: 8, memory: 16384, disk: 100G }
  network:
    ipConfig: { ip: 192.0.2.22/24, gateway: 192.0.2.1 }
