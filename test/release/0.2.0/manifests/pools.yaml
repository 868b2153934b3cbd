apiVersion: v1
kind: Secret
metadata:
  name: proxmox
stringData:
  PROXMOX_TOKENID: slipway@pve!ci
  PROXMOX_SECRET: hush
---
apiVersion: v1
kind: Secret
metadata:
  name: join
stringData:
  value: |
    #cloud-config
    packages: [nginx]
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxCluster
metadata:
  name: lab
spec:
  serverRef:
    endpoint: pve1.example
    secretRef:
      name: proxmox
  machineImages:
    - name: ubuntu
      versions:
        - version: '24.04'
          sourceURL: https://images.example/noble.img
          checksum: 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
          checksumType: sha256
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachineTemplate
metadata:
  name: minimal
spec:
  template:
    spec:
      image:
        url: https://images.example/noble.img
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata:
  name: minimal
spec:
  clusterName: lab
  template:
    spec:
      clusterName: lab
      bootstrap:
        dataSecretName: join
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: ProxmoxMachineTemplate
        name: minimal
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachineTemplate
metadata:
  name: cloned
spec:
  template:
    spec:
      image:
        template: 9000
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata:
  name: cloned
spec:
  clusterName: lab
  replicas: 2
  template:
    spec:
      clusterName: lab
      bootstrap:
        dataSecretName: join
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: ProxmoxMachineTemplate
        name: cloned
      failureDomain: pve2
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachineTemplate
metadata:
  name: catalogued
spec:
  template:
    spec:
      image:
        name: ubuntu
        version: '24.04'
        cache: template
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata:
  name: catalogued
spec:
  clusterName: lab
  replicas: 0
  template:
    spec:
      clusterName: lab
      bootstrap:
        dataSecretName: join
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: ProxmoxMachineTemplate
        name: catalogued
      version: v1.30.2
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachineTemplate
metadata:
  name: every-field
spec:
  template:
    spec:
      image:
        url: https://images.example/noble.img
        checksum: 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
        checksumType: sha256sum
        format: qcow2
        cache: template
      node: pve1
      storage: fast
      failureDomain: pve1
      hardware:
        memory: 8192
        cpu: 4
        sockets: 2
        cpuType: host
        cpuLimit: 3
        bios: ovmf
        disk: +10G
        networkDevice:
          model: e1000
          bridge: vmbr1
          firewall: false
          linkDown: true
          mtu: 9000
          queues: 4
          rate: '12.5'
          tag: 20
          trunks:
            - 30
            - 40
        extraDisks:
          - size: 1T
            storage: bulk
        extraNetworkDevices:
          - model: virtio
            bridge: storage
            firewall: true
            ipConfig:
              ip6: auto
        pciDevices:
          - mapping: gpu
            pcie: true
            mdev: nvidia-63
      network:
        ipConfig:
          ip: dhcp
          ip6: auto
        nameServer: 192.0.2.53 192.0.2.54
        searchDomain: lab.example
      options:
        acpi: false
        kvm: false
        reboot: false
        tablet: false
        localTime: true
        numa: true
        onBoot: true
        protection: true
        timeDriftFix: true
        osType: l26
        description: Café, the web server
        balloon: 0
        shares: 0
        vcpus: 6
        tags:
          - web
          - prod
        pool: k8s/lab
        arch: x86_64
        keepHugePages: false
        template: false
        vmGenerationID: '1'
      cloudInit:
        user:
          password: hush-hush
          ssh_pwauth: false
          chpasswd:
            expire: 'false'
          ntp:
            servers:
              - time.example
          users:
            - name: ops
              lock_passwd: false
              expiredate: 2030-12-31
              inactive: 5
              sudo:
                - ALL=(ALL) ALL
          writeFiles:
            - path: /etc/motd
              permissions: '0640'
              content: |
                Welcome
                aboard
          runCmd:
            - echo ${HOME}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata:
  name: every-field
  annotations:
    slipway/drain-timeout: 10m
    slipway/spread: hard
spec:
  clusterName: lab
  replicas: 5
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 1
  template:
    spec:
      clusterName: lab
      bootstrap:
        dataSecretName: join
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: ProxmoxMachineTemplate
        name: every-field
      version: v1.33.4
