// What the steps of one run share.
import { randomBytes } from 'node:crypto';
import { Home } from './home.js';
import { createManifests } from './manifests.js';
import { ownImage } from './own-image.js';
import { createProxmox } from './proxmox.js';
import { createSlipway } from './slipway.js';
import { createUntil } from './until.js';

export function createRun(settings) {
  const name = `live-${randomBytes(4).toString('hex')}`;
  const image = ownImage(settings.image, name);
  const manifests = createManifests(settings, name, image);
  /** The objects of each machine and pool that may exist, by its name. */
  const applied = new Map();
  return { name, settings, image, manifests, applied, home: new Home(name) };
}

/** Adds the means to act and to wait. `signal` ends their waits, so the clean-up gives none. */
export function equip(run, signal) {
  const { name, settings, manifests, home, applied, belongings } = run;
  const { waitMinutes } = settings;
  const until = createUntil(waitMinutes, signal);
  const slipway = createSlipway({ home, namespace: name, cluster: manifests.cluster, waitMinutes, signal });
  return {
    ...run,
    until,
    slipway,
    proxmox: createProxmox(settings, until),
    allApplied: () => [...applied.values()].flat(),
    /** Takes note first, so that the clean-up knows of a machine whose apply failed. */
    apply({ name, objects }, flags) {
      applied.set(name, objects);
      belongings.remember({ name });
      return slipway.apply(objects, flags);
    },
  };
}
