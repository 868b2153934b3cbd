// The tag by which a VM names its installation, for tests that compare all else.
const TAG = /^slipway\.installation-[0-9a-f]{12}$/;

export const isInstallationTag = (tag: string) => TAG.test(tag);

export const installationTagsOf = ({ config }) => (config.tags ?? '').split(';').filter(isInstallationTag);

export function withoutInstallation(guest) {
  const { tags = '', ...config } = guest.config;
  const others = tags.split(';').filter((tag) => tag && !isInstallationTag(tag));
  return { ...guest, config: { ...config, tags: others.sort().join(';') } };
}

/** A request that sets nothing but tags, among them an installation's. */
export const isMarking = ({ method, params: { node, vmid, digest, tags = '', ...others } }) =>
  method === 'PUT' && tags.split(';').some(isInstallationTag) && Object.keys(others).length === 0;
