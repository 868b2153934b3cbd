// Writes the files of a clusterctl release, laid out as a local repository.
import { mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments, stringify } from 'yaml';
import { toV1beta1 } from './v1beta1-template.js';

const [image, root, contract = 'v1beta2', ...extra] = process.argv.slice(2);
const CONTRACTS = ['v1beta1', 'v1beta2'];
const isImage = /^[a-z\d][\w.:/@-]*$/i.test(image ?? '');
const isFolder = root && !CONTRACTS.includes(root) && !statSync(root, { throwIfNoEntry: false })?.isFile();
if (!isImage || !isFolder || !CONTRACTS.includes(contract) || extra.length > 0) {
  console.error('Usage: node scripts/clusterctl-release.js IMAGE FOLDER [v1beta1|v1beta2]');
  console.error('clusterctl needs the image with its registry and tag, such as registry.example.com/slipway:0.3.0.');
  console.error('The last is the contract: v1beta1 for Cluster API 1.10 and older. The default is v1beta2.');
  process.exit(2);
}

const textOf = (path) => readFileSync(new URL(`../${path}`, import.meta.url), 'utf8');
const read = (path) => parseAllDocuments(textOf(path)).map((document) => document.toJS());
// Kubernetes reads YAML 1.1, in which more words than in 1.2 need quotes.
const asYaml = (object) => stringify(object, { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false });

const [{ version }] = read('package.json');
const [major, minor] = version.split('.').map(Number);
const [{ resources, labels }] = read('deploy/kustomization.yaml');
const template = textOf('deploy/cluster-api/cluster-template.yaml');

function componentsOf(provider) {
  const components = resources.flatMap((path) => read(`deploy/${path}`));
  const find = (wanted) => components.find(({ kind }) => kind === wanted);
  for (const { metadata } of components) {
    metadata.labels = { ...metadata.labels, ...labels[0].pairs, 'cluster.x-k8s.io/provider': provider };
  }
  // `clusterctl delete` leaves a cluster-wide object unless its name begins with the provider's namespace.
  const [role, binding] = [find('ClusterRole'), find('ClusterRoleBinding')];
  role.metadata.name = binding.metadata.name = binding.roleRef.name = 'slipway-system-cluster-api';
  const [manager] = find('Deployment').spec.template.spec.containers;
  manager.image = image;
  manager.env[0].value = `\${TEMPORAL_ADDRESS:=${manager.env[0].value}}`;
  return components;
}

function writeRelease(provider) {
  const folder = join(root, provider, `v${version}`);
  const metadata = {
    apiVersion: 'clusterctl.cluster.x-k8s.io/v1alpha3',
    kind: 'Metadata',
    releaseSeries: [
      { major: 0, minor: 1, contract: 'v1beta2' },
      { major, minor, contract },
    ],
  };
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'metadata.yaml'), asYaml(metadata));
  writeFileSync(join(folder, 'infrastructure-components.yaml'), componentsOf(provider).map(asYaml).join('---\n'));
  writeFileSync(join(folder, 'cluster-template.yaml'), contract === 'v1beta1' ? toV1beta1(template) : template);
  return folder;
}

// 0.1.0 was installed under this name, which CAPPX and CAPMOX also have. `clusterctl upgrade` cannot change a name.
writeRelease('infrastructure-proxmox');
console.log(writeRelease('infrastructure-slipway'));
