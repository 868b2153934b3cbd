import { randomInt } from 'node:crypto';
import { connect } from 'node:net';

/** As long as Proxmox waits for an agent. */
const TIMEOUT_MS = 3000;

/** Speaks the guest agent's protocol. The sync comes first, to tell this answer from those to earlier callers. */
export function askAgent(path: string, command: string) {
  const id = randomInt(2 ** 31);
  const socket = connect(path).setTimeout(TIMEOUT_MS, () => socket.destroy());
  const send = (message) => socket.write(`${JSON.stringify(message)}\n`);
  send({ execute: 'guest-sync-delimited', arguments: { id } });
  return new Promise((resolve, reject) => {
    let [rest, inSync] = ['', false];
    socket.on('error', reject).on('close', () => reject(new Error('The agent is silent.')));
    socket.setEncoding('utf8').on('data', (text) => {
      const lines = (rest + text).split('\n');
      rest = lines.pop();
      for (const reply of lines.map(parse)) {
        if (inSync && reply) return reply.error ? reject(new Error(reply.error.desc)) : resolve(reply.return);
        if (reply?.return !== id) continue;
        inSync = true;
        send({ execute: command, arguments: {} });
      }
    });
  }).finally(() => socket.destroy());
}

/** The answer to a sync begins with the byte 0xFF, which is not UTF-8. */
function parse(line) {
  try {
    return JSON.parse(line.replace(/^\uFFFD+/, ''));
  } catch {
    return undefined;
  }
}
