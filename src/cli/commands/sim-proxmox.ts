import { readFile } from 'node:fs/promises';
import { parse } from 'yaml';
import { InputError } from '../../operations/errors.ts';
import { parseSimulatorConfig, startProxmoxSimulator } from '../../sim/proxmox/index.ts';
import { aborted, shutdownSignal } from '../../process/signals.ts';

export async function run({ config: file, port }: { config?: string; port?: number }): Promise<void> {
  const shutdown = shutdownSignal();
  const config = file === undefined ? {} : await readConfig(file);
  const simulator = await startProxmoxSimulator(config, { port }).catch((error: NodeJS.ErrnoException) => {
    if (error.syscall !== 'listen') throw error;
    throw new InputError(`--port: cannot listen on ${port} (${error.code}). Choose another, or leave it out.`);
  });
  const { url, tokenId, secret, fingerprint } = simulator;
  const endpoints = simulator.endpoints.map(({ node, url, fingerprint }) => ({ node, url, fingerprint }));
  console.log(JSON.stringify({ url, tokenId, secret, fingerprint, endpoints }));
  await aborted(shutdown);
  await simulator.close();
}

async function readConfig(file: string): Promise<ReturnType<typeof parseSimulatorConfig>> {
  try {
    return parseSimulatorConfig(parse(await readFile(file, 'utf8'), { merge: true }));
  } catch (error) {
    const { code, syscall, message } = error as NodeJS.ErrnoException;
    throw new InputError(`${file}: ${syscall ? `cannot be read (${code}).` : message.replace(/\s+/g, ' ')}`);
  }
}
