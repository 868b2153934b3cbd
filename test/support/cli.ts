import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

const MAIN = resolve('dist/cli/main.js');
/** Enough to find or install programs; nothing that selects a Temporal service, a kubeconfig or colours. */
const INHERITED = /^(PATH|HOME|TMPDIR|XDG_CACHE_HOME|(MAMBA|CONDA)\w*|SSL_CERT_FILE|NODE_EXTRA_CA_CERTS)$/;

interface RunOptions {
  input?: string;
  env?: Record<string, string>;
}

/** The built command line, in a folder and with a SLIPWAY_HOME of its own. `dispose` stops its service. */
export function createCli(env: Record<string, string> = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'slipway-cli-'));
  const home = join(folder, 'home');
  const inherited = Object.fromEntries(Object.entries(process.env).filter(([name]) => INHERITED.test(name)));
  const environment = { ...inherited, SLIPWAY_HOME: home, SLIPWAY_PORT: '0', SLIPWAY_TRUST_LOCAL_USERS: '1', ...env };
  const children = new Set<ReturnType<typeof spawn>>();
  /** Everything that any command printed, to scan for secrets. */
  const transcript: string[] = [];

  /** Starts a command; `output` grows while it runs. */
  function start(args: string[], options: RunOptions = {}) {
    const child = spawn(process.execPath, [MAIN, ...args], {
      cwd: folder,
      env: { ...environment, ...options.env },
    });
    children.add(child);
    const output = { stdout: '', stderr: '' };
    child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
    child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
    child.stdin.on('error', () => undefined).end(options.input);
    const result = new Promise<{ code: number | null; stdout: string; stderr: string }>((done) =>
      child.on('close', (code) => {
        children.delete(child);
        transcript.push(output.stdout, output.stderr);
        done({ code, ...output });
      }),
    );
    return { child, output, result };
  }

  const run = (args: string[], options?: RunOptions) => start(args, options).result;

  return {
    folder,
    home,
    env: environment,
    transcript,
    start,
    run,
    /** Writes a file where the commands run, and returns its name. */
    write(name: string, text: string) {
      writeFileSync(join(folder, name), text);
      return name;
    },
    /** The items of `get KIND -o json`. */
    async get(...args: string[]) {
      const { code, stdout, stderr } = await run(['get', ...args, '-o', 'json']);
      if (code !== 0) throw new Error(`get failed: ${stderr}`);
      return JSON.parse(stdout).items;
    },
    async dispose() {
      for (const child of children) child.kill();
      await run(['down']);
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

export type Cli = ReturnType<typeof createCli>;
