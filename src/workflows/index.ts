export { managedOSImage } from './managed-os-image.ts';
export { proxmoxCluster, proxmoxMachineTemplate } from './cluster-api/proxmox-cluster.ts';
export { proxmoxMachine } from './cluster-api/proxmox-machine.ts';
