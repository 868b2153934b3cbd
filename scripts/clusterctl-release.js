// Writes the files of a clusterctl release, laid out as a local repository: clusterctl-release.js IMAGE FOLDER
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments, stringify } from 'yaml';

const [image, root, ...extra] = process.argv.slice(2);
if (!image || !root || extra.length > 0) {
  console.error('Usage: node scripts/clusterctl-release.js IMAGE FOLDER');
  process.exit(2);
}

const inProject = (path) => new URL(`../${path}`, import.meta.url);
const read = (path) => parseAllDocuments(readFileSync(inProject(path), 'utf8')).map((document) => document.toJS());
// Kubernetes reads YAML 1.1, in which more words than in 1.2 need quotes.
const asYaml = (object) => stringify(object, { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false });

const [{ version }] = read('package.json');
const [major, minor] = version.split('.').map(Number);
const [{ resources, labels }] = read('deploy/kustomization.yaml');

const components = resources.flatMap((path) => read(`deploy/${path}`));
for (const { metadata } of components) metadata.labels = { ...metadata.labels, ...labels[0].pairs };
const [manager] = components.find(({ kind }) => kind === 'Deployment').spec.template.spec.containers;
manager.image = image;
manager.env.find(({ name }) => name === 'TEMPORAL_ADDRESS').value = '${TEMPORAL_ADDRESS}';

const metadata = {
  apiVersion: 'clusterctl.cluster.x-k8s.io/v1alpha3',
  kind: 'Metadata',
  releaseSeries: [{ major, minor, contract: 'v1beta2' }],
};

const folder = join(root, 'infrastructure-proxmox', `v${version}`);
mkdirSync(folder, { recursive: true });
writeFileSync(join(folder, 'metadata.yaml'), asYaml(metadata));
writeFileSync(join(folder, 'infrastructure-components.yaml'), components.map(asYaml).join('---\n'));
copyFileSync(inProject('deploy/cluster-api/cluster-template.yaml'), join(folder, 'cluster-template.yaml'));
console.log(folder);
