const apiVersion = 'infrastructure.cluster.x-k8s.io/v1beta1';

export const MEMORY_MIB = 256;
export const GROWN_MIB = 320;
/** More than the 3.5 GiB of the default image, so that the disk is grown. */
export const DISK_GIB = 4;

/** The cluster and the namespace have the run's name, and every VM's name begins with it. */
export function createManifests(settings, runName, image) {
  const { url, tokenId, secret, fingerprint, vmids, kvm } = settings;
  const named = (name) => `${runName}-${name}`;

  const specOf = (image, memory = MEMORY_MIB) => ({
    image,
    storage: settings.diskStorage,
    hardware: {
      cpu: 1,
      memory,
      disk: `${DISK_GIB}G`,
      cpuType: kvm ? undefined : 'qemu64',
      networkDevice: { bridge: settings.bridge, linkDown: true },
    },
    options: kvm ? undefined : { kvm: false },
  });

  // The run's six idle machines would not fit on a host with one thread.
  const annotations = { 'slipway/cpu-overcommit': 'off', 'vmid.qemu-scheduler/range': vmids?.join('-') };
  const cluster = [
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'proxmox' },
      stringData: { PROXMOX_TOKENID: tokenId, PROXMOX_SECRET: secret },
    },
    {
      apiVersion,
      kind: 'ProxmoxCluster',
      metadata: { name: runName, annotations },
      spec: {
        serverRef: { endpoint: url, secretRef: { name: 'proxmox' }, tls: { fingerprints: [fingerprint] } },
        storage: { import: settings.importStorage, iso: settings.isoStorage },
      },
    },
  ];

  /** `source` replaces the run's image. */
  function machine(name, source = image) {
    const metadata = { name: named(name) };
    return { ...metadata, objects: [{ apiVersion, kind: 'ProxmoxMachine', metadata, spec: specOf(source) }] };
  }

  /** The machine `image` with more memory, a larger disk, a further one and a description. */
  function grown() {
    const { name, objects } = machine('image');
    const [{ spec }] = objects;
    Object.assign(spec.hardware, { memory: GROWN_MIB, disk: `${DISK_GIB + 1}G`, extraDisks: [{ size: '1G' }] });
    spec.options = { ...spec.options, onBoot: true, description: 'Changed in place' };
    return { name, objects };
  }

  /** The machine `db` with a further disk, which `diskName` makes a volume. */
  function withDisk(diskName) {
    const { name, objects } = machine('db');
    objects[0].spec.hardware.extraDisks = [{ name: diskName, size: '1G' }];
    return { name, objects };
  }

  function pool(replicas, memory) {
    const name = named('pool');
    const kind = 'ProxmoxMachineTemplate';
    const infrastructureRef = { apiGroup: 'infrastructure.cluster.x-k8s.io', kind, name };
    const objects = [
      { apiVersion, kind, metadata: { name }, spec: { template: { spec: specOf(image, memory) } } },
      {
        apiVersion: 'cluster.x-k8s.io/v1beta2',
        kind: 'MachineDeployment',
        // The image need not boot, so there is no guest to wait for.
        metadata: { name, annotations: { 'slipway/boot-time': '1s' } },
        spec: { clusterName: runName, replicas, template: { spec: { clusterName: runName, infrastructureRef } } },
      },
    ];
    return { name, objects };
  }

  return { cluster, machine, grown, withDisk, pool };
}
