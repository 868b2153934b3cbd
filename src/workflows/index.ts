export { buildTemplate } from './build-template.ts';
export { deleteMachine } from './delete-machine.ts';
export { machine } from './machine.ts';
export { managedOSImage } from './managed-os-image.ts';
export { observe } from './observe.ts';
export { placement } from './placement.ts';
export { pool } from './pool.ts';
export { provisionMachine } from './provision-machine.ts';
export { proxmoxCluster, proxmoxMachineTemplate } from './cluster-api/proxmox-cluster.ts';
export { proxmoxMachine } from './cluster-api/proxmox-machine.ts';
<<<<<<< HEAD
export { stageImage } from './stage-image.ts';
=======
export { gardenerWorker } from './gardener/index.ts';
>>>>>>> d3e3047 (Run Gardener's extension protocol for Workers of types openstack and kubevirt)
