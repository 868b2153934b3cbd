import { createHash } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { cached } from './cache.ts';

export interface Image {
  /** A layer of recipes/images.sh by its name, or the bytes of a tar archive. */
  layers: (string | Buffer)[];
  entrypoint?: string[];
  command?: string[];
}

const kubernetes = (version) => ({
  ...Object.fromEntries(
    ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'].map((name) => [
      `${name}:${version}`,
      { layers: ['libc', `${name}-${version}`] },
    ]),
  ),
  [`kube-proxy:${version}`]: { layers: ['libc', 'busybox', 'iptables', `kube-proxy-${version}`] },
});
const tagged = (name, tags, image: Image) => Object.fromEntries(tags.map((tag) => [`${name}:${tag}`, image]));

/** Stand-ins for the upstream images, by their names without the registry's. */
const IMAGES: Record<string, Image> = {
  ...kubernetes('v1.33.4'),
  ...kubernetes('v1.34.3'),
  ...tagged('etcd', ['3.5.21-0', '3.6.5-0'], { layers: ['libc', 'etcd'] }),
  ...tagged('pause', ['3.8', '3.10', '3.10.1'], { layers: ['busybox'], entrypoint: ['/bin/sleep', '2147483647'] }),
  ...tagged('coredns/coredns', ['v1.12.0', 'v1.12.1'], { layers: ['coredns'], entrypoint: ['/coredns'] }),
  'flannel-io/flannel:v0.27.4': {
    layers: ['libc', 'busybox', 'iptables', 'flannel'],
    entrypoint: ['/opt/bin/flanneld'],
  },
  'library/busybox:1.37': { layers: ['busybox'], command: ['sh'] },
};

const OCI = 'application/vnd.oci.image';
const PATH = 'PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** What an OCI registry answers to a pull. */
export class Registry {
  readonly #blobs = new Map();
  readonly #tags = new Map();

  constructor() {
    for (const [name, image] of Object.entries(IMAGES)) this.add(name, image);
  }

  add(name: string, image: Image) {
    const layers = image.layers.map((layer) => this.#blob(`${OCI}.layer.v1.tar`, layer));
    const config = this.#json(`${OCI}.config.v1+json`, {
      ...{ architecture: 'amd64', os: 'linux' },
      config: { Env: [PATH], Entrypoint: image.entrypoint, Cmd: image.command },
      rootfs: { type: 'layers', diff_ids: layers.map(({ digest }) => digest) },
    });
    const mediaType = `${OCI}.manifest.v1+json`;
    this.#tags.set(name, this.#json(mediaType, { schemaVersion: 2, mediaType, config, layers }).digest);
  }

  find(path: string) {
    if (path === '/v2/') return { bytes: Buffer.from('{}') };
    const [, name, reference] = /^\/v2\/(.+)\/(?:manifests|blobs)\/([^/]+)$/.exec(path) ?? [];
    return this.#blobs.get(this.#tags.get(`${name}:${reference}`) ?? reference);
  }

  #json(mediaType, value) {
    return this.#blob(mediaType, Buffer.from(JSON.stringify(value)));
  }

  #blob(mediaType, source) {
    const { sha256, size, ...body } = typeof source === 'string' ? builtLayer(source) : inMemory(source);
    const digest = `sha256:${sha256}`;
    this.#blobs.set(digest, { ...body, headers: { 'content-type': mediaType, 'docker-content-digest': digest } });
    return { mediaType, digest, size };
  }
}

const inMemory = (bytes) => ({ bytes, size: bytes.length, sha256: createHash('sha256').update(bytes).digest('hex') });

function builtLayer(name) {
  const stem = join(cached('images'), name);
  return { file: `${stem}.tar`, size: statSync(`${stem}.tar`).size, sha256: readFileSync(`${stem}.sha256`, 'utf8') };
}
