// Names the labels, annotations and other metadata of files that ask for something, and get nothing.
import { getOrAdd } from '../core/maps.ts';
import type { ManifestObject } from './objects.ts';
import type { Report } from './problems.ts';
import { isMapping } from './shape.ts';

/** Which labels and annotations count in one place. Default: none. */
export interface Heeded {
  labels?: (key: string, value: string) => boolean;
  annotations?: (key: string) => boolean;
}

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

const FOR_NODES = "A Node gets its labels and annotations from the bootstrap data, and a VM's tags from options.tags.";

/** The first that fits `labels/KEY`, `annotations/KEY` or a field of the metadata. */
const CURES: [RegExp, string][] = [
  [
    /^annotations\/.*autoscaler/,
    'Only the pools of a KubernetesCluster are autoscaled. Set spec.replicas, or use `slipway scale`.',
  ],
  [/^annotations\/slipway\/retry$/, 'Use `slipway retry`.'],
  [/^annotations\/slipway\/release$/, 'To let go of a VM, use `slipway delete --forget`.'],
  [/^annotations\/(slipway\/|.*qemu-scheduler\/)/, 'Put it on the machine, the pool or the ProxmoxCluster.'],
  [/^labels\/cluster\.x-k8s\.io\//, 'Put it on the ProxmoxMachine or the MachineDeployment, or remove it.'],
  [/^(labels|annotations)\//, FOR_NODES],
  [/^finalizers$/, 'To guard a VM against deletion, set options.protection.'],
  [/^/, 'What a file holds is deleted only by `slipway delete` or `slipway apply --prune`.'],
];

/** Gives one note for each key, however many objects have it. */
export class UnusedMetadata {
  readonly #found = new Map<string, Report[]>();

  /** `template` is the path of a template's metadata. Default: the object's own. */
  check({ value, report }: ManifestObject, heeded: Heeded = {}, template?: string[]): void {
    const path = template ?? ['metadata'];
    const metadata = path.reduce<Record<string, unknown>>((outer, key) => mappingOf(outer[key]), value);
    const add = (...field: string[]): unknown =>
      getOrAdd(this.#found, field.join('/'), () => []).push(report.at(...path, ...field));
    for (const [key, text] of Object.entries(mappingOf(metadata.labels)))
      if (!heeded.labels?.(key, String(text))) add('labels', key);
    for (const key of Object.keys(mappingOf(metadata.annotations)))
      if (key !== LAST_APPLIED && !heeded.annotations?.(key)) add('annotations', key);
    // In an export from a cluster, these two are the records of its controllers.
    const asked = metadata.uid ? [] : ['finalizers', 'ownerReferences'];
    for (const field of [...asked, 'deletionTimestamp']) if ([metadata[field] ?? []].flat().length > 0) add(field);
  }

  note(): void {
    for (const [field, [first, ...others]] of this.#found) {
      const more = others.length > 0 ? ` or in ${others.length} more ${others.length > 1 ? 'places' : 'place'}` : '';
      first?.note(`has no effect here${more}. ${CURES.find(([fits]) => fits.test(field))?.[1]}`);
    }
  }
}

const mappingOf = (value: unknown): Record<string, unknown> => (isMapping(value) ? value : {});
