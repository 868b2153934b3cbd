apiVersion: v1
kind: Secret
metadata:
  name: cloudprovider
  namespace: shoot--dev--lab
stringData:
  kubeconfig: |
    current-context: vms
    contexts: [{ name: vms, context: { cluster: vms, user: gardener, namespace: vms } }]
    clusters: [{ name: vms, cluster: { server: https://kubevirt.example.com } }]
    users: [{ name: gardener, user: { token: replace-me } }]
---
apiVersion: v1
kind: Secret
metadata:
  name: user-data
  namespace: shoot--dev--lab
stringData:
  cloud_config: |
    #cloud-config
    hostname: <<MACHINE_NAME>>
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Cluster
metadata:
  name: shoot--dev--lab
spec:
  cloudProfile:
    apiVersion: core.gardener.cloud/v1beta1
    kind: CloudProfile
    spec:
      machineTypes:
        - name: standard-2
          cpu: '2'
          memory: 8Gi
          storage:
            class: standard
            size: 20Gi
      volumeTypes:
        - name: fast
          class: nvme
      providerConfig:
        apiVersion: kubevirt.provider.extensions.gardener.cloud/v1alpha1
        kind: CloudProfileConfig
        machineImages:
          - name: ubuntu
            versions:
              - version: '24.04'
                sourceURL: https://cloud-images.ubuntu.com/noble/current/noble-server-cloudimg-amd64.img
  shoot:
    apiVersion: core.gardener.cloud/v1beta1
    kind: Shoot
    spec:
      kubernetes:
        version: 1.33.4
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Worker
metadata:
  name: lab
  namespace: shoot--dev--lab
  annotations:
    gardener.cloud/operation: reconcile
spec:
  type: kubevirt
  region: eu
  secretRef:
    name: cloudprovider
  sshPublicKey: c3NoLWVkMjU1MTkgcmVwbGFjZS1tZQ==
  pools:
    - name: cpu-worker
      machineType: standard-2
      machineImage:
        name: ubuntu
        version: '24.04'
      minimum: 2
      maximum: 2
      maxSurge: 1
      maxUnavailable: 0
      zones:
        - eu-a
      dataVolumes:
        - name: data
          type: fast
          size: 10Gi
      userDataSecretRef:
        name: user-data
        key: cloud_config
    - name: tuned
      machineType: standard-2
      machineImage:
        name: ubuntu
        version: '24.04'
      minimum: 2
      maximum: 2
      maxSurge: 1
      maxUnavailable: 0
      zones:
        - eu-a
      dataVolumes:
        - name: data
          type: fast
          size: 10Gi
      userDataSecretRef:
        name: user-data
        key: cloud_config
      volume:
        type: fast
        size: 30Gi
      providerConfig:
        apiVersion: kubevirt.provider.extensions.gardener.cloud/v1alpha1
        kind: WorkerConfig
        dnsPolicy: ClusterFirst
        overcommitGuestOverhead: true
  infrastructureProviderStatus:
    networks:
      - name: default/net-1
        default: true
        sha: abc
