// Both shipped containers have a read-only root, and the worker unpacks images in its TMPDIR.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';

test("the Deployment's TMPDIR is a volume on the node's disk", () => {
  const objects = parseAllDocuments(readFileSync('deploy/cluster-api/worker.yaml', 'utf8')).map((one) => one.toJS());
  const { containers, volumes = [] } = objects.find(({ kind }) => kind === 'Deployment').spec.template.spec;
  const [{ env, volumeMounts = [] }] = containers;
  const folder = env.find(({ name }) => name === 'TMPDIR')?.value ?? '/tmp';
  const mount = volumeMounts.find(({ mountPath, readOnly }) => mountPath === folder && !readOnly);
  expect(volumes.find(({ name }) => name === mount?.name)?.emptyDir).toEqual({});
});

test("the TMPDIR of Compose's server is a volume on the host's disk", () => {
  const { services, volumes } = parse(readFileSync('docker-compose.yml', 'utf8'), { merge: true });
  const folder = services.server.environment.TMPDIR ?? '/tmp';
  const mount = services.server.volumes.find(({ target, read_only }) => target === folder && !read_only);
  expect(mount).toMatchObject({ type: 'volume' });
  expect(volumes).toHaveProperty(mount.source, null);
});
