apiVersion: v1
kind: Secret
metadata:
  name: cloudprovider
  namespace: shoot--dev--web
stringData:
  domainName: Default
  tenantName: shoots
  applicationCredentialID: replace-me
  applicationCredentialSecret: replace-me
---
apiVersion: v1
kind: Secret
metadata:
  name: user-data
  namespace: shoot--dev--web
stringData:
  cloud_config: |
    #!/bin/sh
    echo '<<MACHINE_NAME>>' > /etc/machine-name
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Cluster
metadata:
  name: shoot--dev--web
spec:
  cloudProfile:
    apiVersion: core.gardener.cloud/v1beta1
    kind: CloudProfile
    metadata:
      name: openstack
    spec:
      machineTypes:
        - name: m1.large
          cpu: '4'
          memory: 16Gi
      providerConfig:
        apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
        kind: CloudProfileConfig
        keystoneURLs:
          - region: eu-1
            url: https://keystone.example.com/v3
        serverGroupPolicies:
          - soft-anti-affinity
          - anti-affinity
        machineImages:
          - name: gardenlinux
            versions:
              - version: 1592.9.0
                regions:
                  - name: eu-1
                    id: 6a1f3c52-0d7e-4b9a-8c44-2e5b7d9f1a30
  shoot:
    apiVersion: core.gardener.cloud/v1beta1
    kind: Shoot
    metadata:
      uid: 0f6b1e0a-4c1d-4a7e-9d55-2f3a7c9b8e10
    spec:
      kubernetes:
        version: 1.33.4
      networking:
        pods: 100.96.0.0/11
      systemComponents:
        nodeLocalDNS:
          enabled: true
      provider:
        workers:
          - name: legacy
            cri:
              name: containerd
    status:
      credentials:
        rotation:
          certificateAuthorities:
            lastInitiationTime: 2024-05-01T12:00:00+02:00
          serviceAccountKey:
            lastInitiationTime: 2024-06-01T00:00:00Z
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Worker
metadata:
  name: web
  namespace: shoot--dev--web
  annotations:
    gardener.cloud/operation: reconcile
spec:
  type: openstack
  region: eu-1
  secretRef:
    name: cloudprovider
  infrastructureProviderStatus:
    apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
    kind: InfrastructureStatus
    node:
      keyName: web
    networks:
      id: network-1
      subnets:
        - purpose: nodes
          id: subnet-1
    securityGroups:
      - purpose: nodes
        name: web-nodes
  pools:
    - name: cpu-worker
      machineType: m1.large
      machineImage:
        name: gardenlinux
        version: 1592.9.0
      minimum: 3
      maximum: 6
      maxSurge: 2
      maxUnavailable: 0
      zones:
        - eu-1a
        - eu-1b
      volume:
        type: ssd
        size: 50Gi
      nodeAgentSecretName: gardener-node-agent-worker1-4692a28d44cc6a0c
      userDataSecretRef:
        name: user-data
        key: cloud_config
      providerConfig:
        apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
        kind: WorkerConfig
        serverGroup:
          policy: soft-anti-affinity
    - name: legacy
      machineType: m1.large
      machineImage:
        name: gardenlinux
        version: 1592.9.0
      minimum: 3
      maximum: 6
      maxSurge: 2
      maxUnavailable: 0
      zones:
        - eu-1a
        - eu-1b
      volume:
        type: ssd
        size: 50Gi
      userDataSecretRef:
        name: user-data
        key: cloud_config
    - name: labelled
      machineType: m1.large
      machineImage:
        name: gardenlinux
        version: 1592.9.0
      minimum: 3
      maximum: 6
      maxSurge: 2
      maxUnavailable: 0
      zones:
        - eu-1a
        - eu-1b
      volume:
        type: ssd
        size: 50Gi
      nodeAgentSecretName: gardener-node-agent-worker1-4692a28d44cc6a0c
      userDataSecretRef:
        name: user-data
        key: cloud_config
      providerConfig:
        apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
        kind: WorkerConfig
        machineLabels:
          - name: b
            value: '2'
            triggerRollingOnUpdate: true
          - name: a
            value: '1'
        additionalSecurityGroups:
          - sg-b
          - sg-a
status:
  providerStatus:
    serverGroupDependencies:
      - poolName: cpu-worker
        id: f5bbcc23-b521-4bd2-8ef5-5a8b0e4f3c11
        name: 0f6b1e0a-4c1d-4a7e-54fd47e6
