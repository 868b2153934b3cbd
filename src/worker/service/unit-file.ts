// The text of the systemd unit that keeps a home's service running, and of its environment.
import { resolve } from 'node:path';
import { SettingsError } from '../process/settings.ts';

const KEPT = new RegExp(
  '^((SLIPWAY|TEMPORAL)_\\w+|PATH|XDG_(CACHE|CONFIG)_HOME|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR)|' +
    '(HTTPS?|NO)_PROXY|(https?|no|grpc)_proxy)$',
);
/** These make a command the client of a server. */
const OF_CLIENTS = /^SLIPWAY_(SERVER|SERVER_FINGERPRINT|TOKEN)$/;
const NAMES_A_FILE = /^(TEMPORAL_\w+_(PATH|FILE)|NODE_EXTRA_CA_CERTS|SSL_CERT_FILE)$/;

/** What the service reads of an environment. It will run in another folder, so paths are made absolute. */
export function settingsIn(env: NodeJS.ProcessEnv, home: string): Record<string, string> {
  const kept = Object.entries(env).flatMap(([name, value]): [string, string][] =>
    value && KEPT.test(name) && !OF_CLIENTS.test(name)
      ? [[name, NAMES_A_FILE.test(name) ? resolve(value) : value]]
      : [],
  );
  return { ...Object.fromEntries(kept), SLIPWAY_HOME: home };
}

/** Between double quotes, systemd takes everything else as it is, also line breaks. */
export const environmentText = (settings: Record<string, string>): string =>
  Object.entries(settings)
    .map(([name, value]) => `${name}="${value.replace(/["\\`$]/g, '\\$&')}"\n`)
    .join('');

export const namesInEnvironment = (text: string): string[] => text.match(/^\w+(?==")/gm) ?? [];

/** The line by which a home knows its unit. */
export const ownerLine = (home: string): string => `\nX-SlipwayHome=${JSON.stringify(home)}\n`;

export function unitText({
  home,
  environmentFile,
  command,
}: {
  home: string;
  environmentFile: string;
  command: string[];
}): string {
  const odd = [home, ...command].find((word) => /\p{Cc}/u.test(word));
  if (odd !== undefined)
    throw new SettingsError(
      `${JSON.stringify(odd)} holds a control character, which a unit cannot. Choose another name.`,
    );
  const quoted = command.map((word) => `"${word.replace(/["\\]/g, '\\$&')}"`).join(' ');
  const text = `# Written by \`slipway up --install\`, which replaces this file. Add your own settings with \`systemctl --user edit\`.
[Unit]
Description=Slipway
StartLimitIntervalSec=0

[Service]
Type=notify
NotifyAccess=all
# The colon keeps systemd from reading "$" in the arguments.
ExecStart=:${quoted}
EnvironmentFile=${environmentFile.replace(/[\\*?[\]{}]/g, '\\$&')}
Environment=MALLOC_ARENA_MAX=1
Restart=always
RestartSec=5
# The first start may have to install the temporal program.
TimeoutStartSec=5min
# The service ends Temporal itself, after its worker.
KillMode=mixed
SyslogIdentifier=slipway

[Install]
WantedBy=default.target`;
  return text.replaceAll('%', '%%') + ownerLine(home);
}
