# Three hosts with a few guests already on them: slipway sim proxmox --config simulator.yaml
# In another terminal, rehearse a failure: slipway sim host pve2 down
version: '9.1'
nodes:
  - { name: pve1, cpus: 32, memoryGiB: 128 }
  - { name: pve2, cpus: 32, memoryGiB: 128 }
  - { name: pve3, cpus: 16, memoryGiB: 64 }
storages:
  - { name: nas, type: nfs, shared: true, content: [iso, import], sizeGiB: 500 }
  - { name: local-lvm, type: lvmthin, content: [images, rootdir], sizeGiB: 2000 }
guests:
  - { vmid: 100, node: pve1, name: database, cpus: 8, memoryMiB: 32768, config: { onboot: 1 } }
  - { vmid: 101, node: pve2, type: lxc, name: dns, cpus: 1, memoryMiB: 512, config: { onboot: 1 } }
seconds: { download: 2, import: 1.5, start: 0.5, boot: 1 }
