# The Proxmox cluster that the profile `simulator` stands in for.
nodes:
  - { name: pve1, cpus: 32, memoryGiB: 128 }
  - { name: pve2, cpus: 32, memoryGiB: 128 }
  - { name: pve3, cpus: 32, memoryGiB: 128 }
