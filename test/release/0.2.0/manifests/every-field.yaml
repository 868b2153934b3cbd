apiVersion: v1
kind: Secret
metadata:
  name: proxmox
stringData:
  PROXMOX_TOKENID: slipway@pve!ci
  PROXMOX_SECRET: 0b8f3c1e-hush
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxCluster
metadata:
  name: lab
spec:
  serverRef:
    endpoint: https://pve1.example:8006/api2/json
    fallbackEndpoints:
      - https://pve2.example:8006/api2/json
    secretRef:
      name: proxmox
      namespace: default
    tls:
      fingerprints:
        - AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB
      insecure: false
  controlPlaneEndpoint:
    host: 192.0.2.5
    port: 6443
  storage:
    import: images
    iso: seeds
  machineImages:
    - name: ubuntu
      versions:
        - version: '22.10'
          sourceURL: https://images.example/kinetic
          checksum: 0123456789abcdef0123456789abcdef
          checksumType: md5sum
          format: raw
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: web
spec:
  node: pve1
  vmID: 200
  storage: fast
  failureDomain: pve1
  image:
    url: https://images.example/noble.img
    checksum: 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
    checksumType: sha256sum
    format: qcow2
    cache: template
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
      macAddr: BC:24:11:00:00:01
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
      ip: 192.0.2.10/24
      gateway: 192.0.2.1
      ip6: 2001:db8::10/64
      gateway6: 2001:db8::1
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
