import type { MachineSpec } from '../../model/machine-spec.ts';
import { objectOf, type ManifestObject } from '../objects.ts';
import { entryOf, type Entry, type ReadContext } from '../reader.ts';
import { parseShape } from '../shape.ts';
import { storeCloudConfig } from './cloud-config.ts';
import { labelMention, type FileClusters, type Mention } from './file-clusters.ts';
import { MACHINE, PROXMOX_MACHINE } from './kinds.ts';
import { assembleMachine, readMarks, readProxmoxMachine } from './machine.ts';
import { refuseSharedPins } from './pins.ts';
import { checkCoreMachine, findInfrastructure } from './references.ts';
import { machineSpecSchema, type CoreMachineSpec } from './schemas/core.ts';

interface Owner {
  object: ManifestObject;
  spec: CoreMachineSpec;
}

const machineSchema = objectOf({ spec: machineSpecSchema });

export function readMachines(context: ReadContext, clusters: FileClusters): Entry<MachineSpec>[] {
  const owners = readOwners(context);
  const machines = context.objects.all(PROXMOX_MACHINE).flatMap((object) => {
    const owner = owners.get(object);
    const declared = readProxmoxMachine(object);
    const marks = readMarks(object, owner?.object);
    const cluster = clusters.of(object, [labelMention(object), ...(owner ? mentionsOf(owner) : [])]);
    if (!declared || !cluster) return [];
    const spec = assembleMachine(declared, {
      ...marks,
      namespace: object.namespace,
      cluster,
      failureDomain: owner?.spec.failureDomain,
      bootstrapSecret: owner?.spec.bootstrap?.dataSecretName,
      cloudInit: declared.cloudConfig ? storeCloudConfig(declared.cloudConfig, object, context) : undefined,
    });
    return [{ name: object.name, declared, cluster, entry: entryOf(object, spec) }];
  });
  refuseSharedPins(machines);
  return machines.map(({ entry }) => entry);
}

const mentionsOf = ({ object, spec }: Owner): Mention[] => [
  { name: spec.clusterName, report: object.report.at('spec', 'clusterName') },
  labelMention(object),
];

/** The Machine of each ProxmoxMachine that has one. */
function readOwners(context: ReadContext): Map<ManifestObject, Owner> {
  const owners = new Map<ManifestObject, Owner>();
  for (const object of context.objects.all(MACHINE)) {
    const spec = parseShape(machineSchema, object.value, object.report)?.spec;
    if (!spec) continue;
    const report = object.report.at('spec', 'infrastructureRef');
    const owned = findInfrastructure(context.objects, PROXMOX_MACHINE, {
      ...spec.infrastructureRef,
      owner: object,
      report,
    });
    if (!owned) continue;
    checkCoreMachine(spec, object.namespace, object.report.at('spec'), context);
    if (spec.nodeDrainTimeout || spec.deletion) {
      object.report
        .at('spec', spec.deletion ? 'deletion' : 'nodeDrainTimeout')
        .note('has no effect: only pools drain.');
    }
    const rival = owners.get(owned)?.object.name;
    if (rival) report.at('name').problem(`is also used by Machine "${rival}". Give each its own ProxmoxMachine.`);
    else owners.set(owned, { object, spec });
  }
  return owners;
}
