import { z } from 'zod';

const required = (what) => z.string({ error: `is not set. It takes ${what}.` });
const isHttp = (text) => /^https?:\/\/[^/@]+\/\S+$/i.test(text) && URL.canParse(text);
const withScheme = (text) => (text.includes('://') ? text : `https://${text}`);

/** As in a manifest, a bare host means port 8006, and a path with no port means a proxy on 443. */
function apiBaseOf(text) {
  const url = new URL(text);
  const path = url.pathname.replace(/\/+$/, '');
  if (!path && !/^https:\/\/[^/#]*:\d+([/#]|$)/.test(text)) url.port = '8006';
  return `${url.origin}${path.replace(/\/api2(\/\w+)?$/, '')}/api2/json`;
}

const schema = z.object({
  PROXMOX_URL: required('the address of a Proxmox host, such as https://pve1:8006')
    .transform(withScheme)
    .refine((text) => /^https:\/\/[^@?]+$/.test(text) && URL.canParse(text), 'must be like https://pve1:8006.')
    .transform(apiBaseOf),
  PROXMOX_TOKENID: required('the name of an API token, such as slipway@pve!cli').regex(
    /^[^\s=]+@[^\s=]+![^\s=]+$/,
    'must be like slipway@pve!cli.',
  ),
  PROXMOX_SECRET: required("the token's secret").regex(/^[!-~]+$/, 'must be the secret alone, with no spaces.'),
  PROXMOX_FINGERPRINT: required("the SHA-256 under the host's System > Certificates")
    .transform((text) => text.replaceAll(':', '').toUpperCase())
    .refine((hex) => /^[0-9A-F]{64}$/.test(hex), 'must be 32 pairs of hex digits.')
    .transform((hex) => hex.replace(/(..)(?!$)/g, '$1:')),
  SLIPWAY_LIVE_IMAGE_URL: z
    .string()
    .refine(isHttp, 'must be the HTTP or HTTPS URL of a file, with no credentials.')
    .default('https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-amd64.img'),
  SLIPWAY_LIVE_IMAGE_CHECKSUM: z
    .string()
    .toLowerCase()
    .regex(/^[0-9a-f]{32,128}$/, 'must be hex digits alone.')
    .optional(),
  SLIPWAY_LIVE_DISK_STORAGE: z.string().optional(),
  SLIPWAY_LIVE_IMPORT_STORAGE: z.string().optional(),
  SLIPWAY_LIVE_ISO_STORAGE: z.string().optional(),
  SLIPWAY_LIVE_BRIDGE: z.string().default('vmbr0'),
  SLIPWAY_LIVE_TEMPLATE: z.string().optional(),
  SLIPWAY_LIVE_VMIDS: z
    .string()
    .regex(/^[1-9]\d{2,8}-[1-9]\d{2,8}$/, { error: 'must be a range such as 9000-9019.', abort: true })
    .transform((text) => text.split('-').map(Number))
    .refine(([first, last]) => last - first >= 9, 'must hold at least ten VMIDs.')
    .optional(),
  SLIPWAY_LIVE_KVM: z.stringbool({ error: 'must be true or false.' }).default(true),
  SLIPWAY_LIVE_WAIT_MINUTES: z
    .string()
    .regex(/^[1-9]\d{0,2}$/, 'must be a whole number from 1 to 999.')
    .transform(Number)
    .default(20),
});

/** Returns `{settings}` or `{problems}`. No problem quotes a value, since that may be the secret in the wrong place. */
export function readSettings(env) {
  const given = Object.fromEntries(Object.entries(env).filter(([, value]) => value !== ''));
  const { data, error } = schema.safeParse(given);
  const unknown = Object.keys(given).filter((name) => name.startsWith('SLIPWAY_LIVE_') && !(name in schema.shape));
  const problems = [
    ...(error?.issues ?? []).map(({ path, message }) => `${path[0]} ${message}`),
    ...unknown.map((name) => `${name} is not a setting.`),
  ];
  if (problems.length > 0) return { problems };
  return {
    settings: {
      url: data.PROXMOX_URL,
      tokenId: data.PROXMOX_TOKENID,
      secret: data.PROXMOX_SECRET,
      fingerprint: data.PROXMOX_FINGERPRINT,
      image: { url: data.SLIPWAY_LIVE_IMAGE_URL, checksum: data.SLIPWAY_LIVE_IMAGE_CHECKSUM },
      diskStorage: data.SLIPWAY_LIVE_DISK_STORAGE,
      importStorage: data.SLIPWAY_LIVE_IMPORT_STORAGE,
      isoStorage: data.SLIPWAY_LIVE_ISO_STORAGE,
      bridge: data.SLIPWAY_LIVE_BRIDGE,
      template: data.SLIPWAY_LIVE_TEMPLATE,
      vmids: data.SLIPWAY_LIVE_VMIDS,
      kvm: data.SLIPWAY_LIVE_KVM,
      waitMinutes: data.SLIPWAY_LIVE_WAIT_MINUTES,
    },
  };
}
