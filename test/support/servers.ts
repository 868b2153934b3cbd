import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

/** Below the range that the kernel hands out, so that the port is still free when its server restarts. */
export async function freePort(): Promise<number> {
  const port = randomInt(12_000, 32_000);
  const probe = createServer().listen(port, '127.0.0.1');
  try {
    await once(probe, 'listening');
  } catch {
    return freePort();
  }
  await once(probe.close(), 'close');
  return port;
}

const running = new Set<() => void>();
process.on('exit', () => running.forEach((kill) => kill()));

/** Starts a program and returns once `isReady` resolves to something truthy. Its output shows only if it fails. */
export async function startServer(program: string, args: string[], isReady: () => Promise<unknown>, env = {}) {
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'], env: { ...process.env, ...env } });
  let output = '';
  for (const stream of [child.stdout, child.stderr])
    stream.on('data', (data) => (output = (output + data).slice(-4000)));
  const signal = () => void child.kill('SIGKILL');
  running.add(signal);
  const exited = once(child, 'close').finally(() => running.delete(signal));
  const kill = async () => {
    signal();
    await exited;
  };

  const deadline = Date.now() + 150_000;
  let lastError: unknown;
  while (!(await isReady().catch((error) => void (lastError = error)))) {
    if (!running.has(signal) || Date.now() > deadline) {
      await kill();
      throw new Error(`${program} did not start:\n${output}`, { cause: lastError });
    }
    await sleep(100);
  }
  return { kill, output: () => output };
}
