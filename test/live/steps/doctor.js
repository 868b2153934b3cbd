export async function doctor({ slipway, manifests, image, settings: { template } }) {
  const machines = [
    manifests.machine('image'),
    manifests.machine('linked', { ...image, cache: 'template' }),
    ...(template ? [manifests.machine('clone', { template })] : []),
  ];
  const { stdout } = await slipway.run(['doctor'], { objects: machines.flatMap(({ objects }) => objects) });
  const warnings = [...stdout.matchAll(/^ {2}warning +\w+ +(.*(?:\n {3,}\S.*)*)/gm)].map(([, message]) => message);
  return [stdout.trim().split('\n').at(-1), ...warnings].join(' ');
}
