import { expect, test } from 'vitest';
import { changesBetween } from '../../../src/core/machine/field-changes.ts';
import { toMachineSpec } from '../../../src/integrations/cluster-api/specs.ts';
import { listedDrivesOf } from '../../../src/proxmox/vm/disks.ts';
import { holderUuid, holderVmids } from '../../../src/proxmox/volumes/marks.ts';
import { fileOf } from '../kubernetes-cluster/clusters.ts';
import { cluster, CORE, image, INFRASTRUCTURE, machine, object, refusal, withCluster } from '../manifests/files.ts';
import { specWith } from './records.ts';

/** `data:5 1` is a volume of 5G, and then a disk of 1G with no name. */
function listing(text: string) {
  const disks = text
    .split(' ')
    .filter(Boolean)
    .map((disk) => {
      const [size, name] = disk.split(':').reverse();
      return { size: `${size}G`, ...(name && { name }) };
    });
  return specWith('vm.hardware.extraDisks', disks).vm;
}

test.for([
  { name: 'a disk is named', from: '5 1', to: 'data:5 1', want: ['[0].name live'] },
  { name: 'a disk is named and grown', from: '5', to: 'data:8', want: ['[0].size live', '[0].name live'] },
  { name: 'a disk is named, and its like added', from: '5', to: 'data:5 5', want: ['[0].name live', '[1] live'] },
  { name: 'a volume is put before a disk', from: '1', to: 'data:5 1', want: ['[0] live'] },
  { name: 'volumes change places', from: 'a:1 2 b:3', to: 'b:3 a:1 2', want: [] },
  { name: 'the first is dropped, and another grown', from: 'a:1 2', to: '3', want: ['[0].size live', '[1] live'] },
  { name: 'a volume is renamed', from: 'a:1 1', to: 'b:1 1', want: ['[0].name new VM'] },
  { name: 'a volume loses its name', from: 'a:5 1', to: '5 1', want: ['[0].name new VM'] },
  { name: 'a name cannot say which disk is dropped', from: '5 5', to: 'a:5', want: ['[0].name new VM', '[1] live'] },
])('the cost when $name', ({ from, to, want }) => {
  const changes = changesBetween(listing(from), listing(to));
  expect(changes.map(({ field, cost }) => `${field.replace(/^.*extraDisks/, '')} ${cost}`)).toEqual(want);
});

test.for([
  { name: 'before a naming', serials: ['', ''], want: ['scsi1', 'scsi2'] },
  { name: 'after a naming whose change was cut off', serials: ['data', ''], want: ['scsi1', 'scsi2'] },
  { name: 'when the volume came back last', applied: 'data:5 1', serials: ['', 'data'], want: ['scsi2', 'scsi1'] },
  { name: 'when the volume is missing', applied: 'data:5 1', serials: [''], want: [undefined, 'scsi1'] },
])('the drives of a volume and a disk $name', ({ applied = '5 1', serials, want }) => {
  const drives = serials.map((serial, index) => [`scsi${index + 1}`, `lvm:vm-100-disk-${index + 1},serial=${serial}`]);
  const config = { scsi0: 'lvm:vm-100-disk-0', ...Object.fromEntries(drives) };
  expect(listedDrivesOf(listing('data:5 1'), listing(applied), { config, vmid: 100, layout: {} })).toEqual(want);
});

test("a holder's identity never changes, since kept volumes are found by it", () => {
  const id = { tag: 'slipway-0123456789abcdef', machine: 'db', name: 'data' };
  expect([holderUuid(id), ...holderVmids(id)]).toEqual(['e5484c9c-43ff-6abb-9473-f99a7704222a', 919283925, 970120486]);
});

const withDisks = (...names: string[]) => ({ hardware: { extraDisks: names.map((name) => ({ name, size: '1G' })) } });

const pool = withCluster(
  object(CORE, 'MachineDeployment', 'web', {
    spec: {
      clusterName: 'lab',
      template: { spec: { clusterName: 'lab', infrastructureRef: { kind: 'ProxmoxMachineTemplate', name: 'web' } } },
    },
  }),
  object(INFRASTRUCTURE, 'ProxmoxMachineTemplate', 'web', {
    spec: { template: { spec: { image, ...withDisks('data') } } },
  }),
);

test.for([
  { name: 'longer than a serial number', file: withCluster(machine(withDisks('a'.repeat(21)))), want: 'at most 20' },
  { name: 'with a comma', file: withCluster(machine(withDisks('a,ro=1'))), want: 'at most 20' },
  { name: 'used twice', file: withCluster(machine(withDisks('a', 'a'))), want: 'Give each its own' },
  { name: 'in a pool whose names never return', file: pool, want: 'slipway/naming: ordinal' },
  {
    name: 'in a KubernetesCluster',
    file: fileOf({ controlPlane: { machine: withDisks('a') } }),
    want: 'PersistentVolume',
  },
])('a name $name is refused', ({ file, want }) => {
  expect(refusal(file)).toMatch(new RegExp(`^a\\.yaml.*extraDisks\\[\\d\\]\\.name: .*${want}`));
});

test('a name is refused under Cluster API', () => {
  const { value, problems } = toMachineSpec({ proxmoxMachine: machine(withDisks('a')), proxmoxCluster: cluster() });
  expect([value, problems]).toMatchObject([undefined, [{ field: 'spec.hardware.extraDisks[0].name' }]]);
});
