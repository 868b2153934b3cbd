// The built command, as a user runs it.
import { stringify } from 'yaml';

export function createSlipway({ home, namespace, cluster, waitMinutes, signal }) {
  /** `objects` go in as a file, after the cluster and its Secret. Any exit code but `exit` throws. */
  async function run(args, { objects, exit = 0 } = {}) {
    signal?.throwIfAborted();
    const input = objects && [...cluster, ...objects].map((object) => stringify(object)).join('---\n');
    const { child, result } = home.start([...args, '-n', namespace, ...(objects ? ['-f', '-'] : [])], input);
    const end = () => child.kill('SIGKILL');
    signal?.addEventListener('abort', end);
    const { code, stdout, stderr } = await result;
    signal?.removeEventListener('abort', end);
    signal?.throwIfAborted();
    if (code === exit) return { stdout, stderr };
    throw new Error(`slipway ${args.join(' ')} exited with ${code}, not ${exit}: ${causeIn(stdout, stderr)}`);
  }

  const timeout = ['--timeout', `${waitMinutes}m`];
  const items = async (args, options) => JSON.parse((await run([...args, '-o', 'json'], options)).stdout).items;

  return {
    run,
    apply: (objects, flags = [], exit = 0) => run(['apply', ...flags, ...timeout], { objects, exit }),
    delete: (objects) => run(['delete', '--yes', ...timeout], { objects }),
    machines: (...name) => items(['get', 'machines', ...name]),
    volumes: async () => (await items(['get', 'volumes'])).map(({ name }) => name),
    orphans: (objects) => items(['orphans'], { objects }),
    deleteOrphans: (uuids, exit = 0) => run(['orphans', '--delete', ...uuids], { objects: [], exit }),
  };
}

/** The doctor's problems are on stdout. Other commands print their progress on stderr, a blank line, and the cause. */
function causeIn(stdout, stderr) {
  const problems = stdout.match(/^ {2}problem .*(\n {3,}\S.*)*/gm);
  const cause = problems?.join('\n') ?? (stderr.slice(stderr.indexOf('\n\n') + 1).trim() || stdout);
  // These lines lead to a service that is gone by the time anyone reads them.
  return cause.replace(/^ +(History|Retry|Details): .*$/gm, '');
}
