// A SLIPWAY_HOME of the run's own, and the processes that use it.
import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
/** These could lead a command to the user's own machines. */
const NOT_INHERITED = /^(SLIPWAY_(?!TRUST_LOCAL_USERS$)|TEMPORAL_|PROXMOX_|KUBECONFIG$)/;

export class Home {
  #env;
  #service;

  constructor(runName) {
    this.folder = mkdtempSync(join(tmpdir(), `slipway-${runName}-`));
    const inherited = Object.entries(process.env).filter(([name]) => !NOT_INHERITED.test(name));
    const own = { SLIPWAY_HOME: this.folder, SLIPWAY_PORT: '0', SLIPWAY_UI_PORT: '0' };
    this.#env = { ...Object.fromEntries(inherited), ...own };
  }

  /** Detached, so that Ctrl-C reaches only the test, which then ends things in order. */
  start(args, input) {
    const child = spawn(process.execPath, [MAIN, ...args], { cwd: this.folder, env: this.#env, detached: true });
    const output = { stdout: '', stderr: '' };
    child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
    child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
    child.on('error', (error) => (output.stderr += error.message));
    // A command that ends early leaves its input unread, and its exit code says why.
    child.stdin.on('error', () => undefined).end(input);
    const result = new Promise((resolve) => child.on('close', (code) => resolve({ code, ...output })));
    return { child, output, result };
  }

  /** `slipway up` holds the worker, so the process to kill is a child of ours. */
  async startService(until) {
    const { child, output } = (this.#service = this.start(['up']));
    const isReady = () => {
      if (child.exitCode !== null || child.signalCode) throw new Error(`slipway up ended: ${output.stderr}`);
      return output.stdout.includes('Temporal UI:');
    };
    await until('the embedded service', isReady, 50);
  }

  async killWorker() {
    this.#service.child.kill('SIGKILL');
    await this.#service.result;
  }

  /** `down` also ends a Temporal server that a killed worker left, and a service that a command started. */
  async stopService() {
    this.#service?.child.kill();
    const { code, stderr } = await this.start(['down']).result;
    await this.#service?.result;
    if (code !== 0) throw new Error(`slipway down failed: ${stderr}`);
  }

  async loseDatabase() {
    await this.stopService();
    rmSync(join(this.folder, 'service'), { recursive: true });
  }

  remove() {
    rmSync(this.folder, { recursive: true, force: true });
  }
}
