import { describe, expect, test } from 'vitest';
import { example, plan } from './examples.ts';

describe('type openstack', () => {
  const namespace = 'shoot--dev--web';
  const name = `${namespace}-cpu-worker-z2`;
  const specOf = (change) => plan('openstack', change).deployments[0].machineClass.providerSpec.spec;

  test('notes a node template that machine-controller-manager cannot use', () => {
    const notesOf = (change) => plan('openstack', change).notes.filter((note) => note.includes('nodeTemplate'));
    expect(notesOf(() => {})).toEqual([]);
    expect(notesOf(({ pool }) => delete pool.nodeTemplate.capacity.gpu)).toEqual([
      expect.stringContaining('has no gpu in'),
    ]);
  });

  test('has a class for each zone', () => {
    const { deployments } = plan('openstack', ({ pool, shoot, worker }) => {
      pool.labels = { 'example.com/tier': 'a', team: 'pool' };
      pool.nodeTemplate = { capacity: { cpu: 4, memory: '16Gi' } };
      Object.assign(pool.providerConfig, {
        machineLabels: [{ name: 'team', value: 'web' }],
        nodeTemplate: { capacity: { cpu: 3 } },
      });
      shoot.status = { networking: { pods: ['100.96.0.0/11', 'fd00::/48'] } };
      worker.spec.infrastructureProviderStatus.networks.subnets.unshift({ purpose: 'nodes-ipv6', id: 'subnet-6' });
    });
    expect(deployments[1].machineClass).toEqual({
      apiVersion: 'machine.sapcloud.io/v1alpha1',
      kind: 'MachineClass',
      metadata: {
        ...{ name: `${name}-01d34`, namespace },
        labels: {
          'gardener.cloud/purpose': 'machineclass',
          operatingSystemName: 'gardenlinux',
          operatingSystemVersion: '1592.9.0',
        },
      },
      provider: 'OpenStack',
      secretRef: { name: `${name}-01d34`, namespace },
      credentialsSecretRef: { name: 'cloudprovider', namespace },
      nodeTemplate: {
        architecture: 'amd64',
        capacity: { cpu: '3', memory: '16Gi' },
        instanceType: 'm1.large',
        region: 'eu-1',
        zone: 'eu-1b',
      },
      providerSpec: {
        apiVersion: 'openstack.machine.gardener.cloud/v1alpha1',
        kind: 'MachineProviderConfig',
        spec: {
          ...{ region: 'eu-1', availabilityZone: 'eu-1b', flavorName: 'm1.large', keyName: 'web' },
          ...{ imageID: '6a1f3c52-0d7e-4b9a-8c44-2e5b7d9f1a30', rootDiskSize: 50, rootDiskType: 'ssd' },
          ...{ networkID: 'network-1', subnetIDs: ['subnet-1', 'subnet-6'], securityGroups: ['web-nodes'] },
          podNetworkCIDRs: ['100.96.0.0/11', 'fd00::/48'],
          tags: {
            'example.com-tier': 'a',
            team: 'web',
            [`kubernetes.io-cluster-${namespace}`]: '1',
            'kubernetes.io-role-node': '1',
          },
        },
      },
    });
  });

  test('has a deployment for each zone', () => {
    const taints = [{ key: 'gpu', effect: 'NoSchedule' }];
    const { deployments } = plan('openstack', ({ pool }) =>
      Object.assign(pool, {
        ...{ taints, labels: { a: 'b' }, annotations: { c: 'd' }, clusterAutoscaler: { scaleDownUnneededTime: '10m' } },
        machineControllerManager: {
          machineDrainTimeout: '90m',
          nodeConditions: ['A', 'B'],
          autoPreserveFailedMachineMax: 3,
        },
      }),
    );
    const zones = {
      'topology.cinder.csi.openstack.org/zone': 'eu-1b',
      'topology.manila.csi.openstack.org/zone': 'eu-1b',
    };
    expect(deployments[1].machineDeployment).toEqual({
      apiVersion: 'machine.sapcloud.io/v1alpha1',
      kind: 'MachineDeployment',
      metadata: {
        ...{ name, namespace, labels: { 'worker.gardener.cloud/pool': 'cpu-worker' } },
        annotations: { 'autoscaler.gardener.cloud/scale-down-unneeded-time': '10m0s' },
      },
      spec: {
        ...{ minReadySeconds: 500, revisionHistoryLimit: 0, autoPreserveFailedMachineMax: 1 },
        selector: { matchLabels: { name } },
        strategy: { type: 'RollingUpdate', rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } },
        template: {
          metadata: { labels: { name } },
          spec: {
            class: { kind: 'MachineClass', name: `${name}-01d34` },
            nodeTemplate: { metadata: { labels: { a: 'b', ...zones }, annotations: { c: 'd' } }, spec: { taints } },
            ...{ drainTimeout: '1h30m0s', nodeConditions: 'A,B' },
          },
        },
      },
    });
  });

  test.each([
    { title: 'ignores the unit', volume: { size: '20480Mi' }, want: [20480, undefined] },
    { title: "is the machine type's", storage: { type: 'hdd', size: '30Gi' }, want: [30, 'hdd'] },
    { title: "is the flavor's own", storage: { type: 'default', size: '30Gi' }, want: [undefined, undefined] },
  ])('has a root disk that $title', ({ volume, storage, want }) => {
    const spec = specOf(({ pool, profile }) => [(pool.volume = volume), (profile.machineTypes[0].storage = storage)]);
    expect([spec.rootDiskSize, spec.rootDiskType]).toEqual(want);
  });

  test("names deployments after the shoot's technical id", () => {
    const { deployments } = plan('openstack', ({ shoot }) => (shoot.status = { technicalID: 'shoot--a--b' }));
    expect(deployments.map(({ name }) => name)).toEqual(['shoot--a--b-cpu-worker-z1', 'shoot--a--b-cpu-worker-z2']);
  });

  test('says that a pool without zones has no machines', () => {
    const { deployments, notes } = plan('openstack', ({ pool }) => delete pool.zones);
    expect([deployments, notes.at(-1)]).toEqual([[], 'Pool cpu-worker has no zones, so no machines.']);
  });
});

describe('type kubevirt', () => {
  const claim = (storageClassName, storage) => ({
    accessModes: ['ReadWriteOnce'],
    storageClassName,
    resources: { requests: { storage } },
  });
  const url = example('kubevirt').config.machineImages[0].versions[0].sourceURL;
  const imported = { pvc: claim('standard', '20Gi'), source: { http: { url } } };

  test('imports the image once for each class, and clones it', () => {
    const { deployments, imageVolumes } = plan('kubevirt', ({ config, pool }) => {
      config.machineTypes = [{ name: 'standard-2', limits: { memory: '9Gi' } }];
      pool.providerConfig = { dnsPolicy: 'Default', overcommitGuestOverhead: true };
    });
    const { metadata, provider, providerSpec } = deployments[0].machineClass;
    const { name, namespace } = metadata;
    expect(provider).toBe('kubevirtdriver//127.0.0.1:8080');
    expect(providerSpec).toEqual({
      ...{ region: 'eu', zone: 'eu-a', sshKeys: ['ssh-ed25519 replace-me'], dnsPolicy: 'Default' },
      resources: { requests: { cpu: '2', memory: '8Gi' }, limits: { memory: '9Gi' }, overcommitGuestOverhead: true },
      rootVolume: { ...imported, source: { pvc: { namespace: 'vms', name } } },
      additionalVolumes: [{ name: 'data', dataVolume: { pvc: claim('nvme', '10Gi'), source: { blank: {} } } }],
      tags: {
        'mcm.gardener.cloud/cluster': namespace,
        'mcm.gardener.cloud/role': 'node',
        'mcm.gardener.cloud/machineclass': name,
      },
    });
    const labels = { 'kubevirt.provider.extensions.gardener.cloud/cluster': namespace };
    expect(imageVolumes).toMatchObject([
      { kind: 'DataVolume', metadata: { name, namespace: 'vms', labels }, spec: imported },
    ]);
  });

  test('can have each VM import the image', () => {
    const { deployments, imageVolumes } = plan(
      'kubevirt',
      ({ pool }) => (pool.providerConfig = { disablePreAllocatedDataVolumes: true }),
    );
    expect([deployments[0].machineClass.providerSpec.rootVolume, imageVolumes]).toEqual([imported, []]);
  });
});

describe('type proxmox', () => {
  const specOf = (change?) => plan('proxmox', change).pools[0].spec;

  test('makes hardware of the machine type and volumes, and hosts of the zones', () => {
    const spec = specOf(({ pool }) =>
      Object.assign(pool, {
        zones: ['rack-c', 'rack-a'],
        volume: { type: 'local', size: '40G' },
        dataVolumes: [{ name: 'd', size: '1Ti' }],
      }),
    );
    expect(spec).toMatchObject({
      ...{ replicas: 3, maxSurge: 1, maxUnavailable: 0, drainTimeoutSeconds: 7200 },
      zones: [
        { name: 'rack-c', hosts: ['pve3'] },
        { name: 'rack-a', hosts: ['pve1'] },
      ],
      template: {
        cluster: {
          connection: {
            endpoints: ['https://pve1.example.com:8006/api2/json'],
            credentials: { name: 'cloudprovider' },
          },
        },
        scheduling: { storage: 'local-lvm' },
        vm: {
          hardware: { cpu: 2, memory: 4096, cpuType: 'host', disk: '38G', extraDisks: [{ size: '1024G' }] },
          bootstrap: {
            name: 'user-data',
            key: 'cloud_config',
            placeholders: { kubeconfig: { name: 'default-kubeconfig' } },
          },
        },
      },
    });
  });

  test('rolls for a new minor version of Kubernetes, and not for a patch', () => {
    const revisionAt = (version) => specOf(({ shoot }) => (shoot.spec.kubernetes.version = version)).revision;
    expect(revisionAt('1.33.9')).toBe(specOf().revision);
    expect(revisionAt('1.34.0')).not.toBe(specOf().revision);
  });

  test('has no members while it hibernates', () => {
    expect(specOf(({ shoot }) => (shoot.spec.hibernation = { enabled: true })).replicas).toBe(0);
  });

  test('says what it does not use', () => {
    const fields = {
      maximum: 5,
      labels: { a: 'b' },
      machineControllerManager: { machineDrainTimeout: '1m', maxEvictRetries: 3 },
    };
    expect(plan('proxmox', ({ pool }) => Object.assign(pool, fields)).notes).toEqual([
      'Pool cpu stays at its minimum, 3: type proxmox has no autoscaler.',
      'Pool cpu sets what type proxmox does not use: labels, machineControllerManager.maxEvictRetries.',
    ]);
  });
});
