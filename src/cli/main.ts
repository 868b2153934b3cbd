#!/usr/bin/env node
// The table of commands. Each is loaded only when it runs, so `--help` and mistakes answer at once.
import { Argument, CommanderError, Option } from 'commander';
import { readPackaged } from '../worker/process/build.ts';
import { complete } from './completion.ts';
import { EXIT, handleOutputErrors, reportError } from './exit.ts';
import { addHostCommands } from './host-commands.ts';
import { SlipwayCommand, parseDuration, parsePort } from './options.ts';
import { addServerCommands } from './server-commands.ts';

const { version, description } = JSON.parse(readPackaged('package.json')) as { version: string; description: string };

const slipway = new SlipwayCommand('slipway')
  .description(description)
  .version(version)
  .configureHelp({ minWidthToWrap: 20 })
  .showHelpAfterError('Add --help to see what the command takes.')
  .exitOverride();

slipway
  .command('apply')
  .description('build or update what manifests describe, and wait for it')
  .manifestOptions({ required: true })
  .setOption()
  .waitOptions()
  .option('--dry-run', 'show what would be done, with placements and downloads, and write nothing')
  .option('--adopt', "take over a VM that carries a machine's tag and that nothing claims")
  .option('--restart', 'restart the machines whose changes wait for that')
  .option('--fix-drift', 'undo what was changed on the VMs outside Slipway')
  .option('--prune', 'delete what the set or these files once held, and no longer do')
  .option('--unprotect', 'let a rollout, a scale-down or --prune destroy protected VMs too')
  .localDataOption()
  .yesOption()
  .outputOption('text', ['json'])
  .runs(async () => (await import('./commands/apply.ts')).run);

slipway
  .command('diff')
  .description('show what apply would change and what that costs, and how VMs have drifted; exit 1 if any')
  .manifestOptions({ required: true })
  .setOption()
  .option('--prune', 'also refuse what apply --prune would, and name all that it would leave')
  .outputOption('text', ['json'])
  .runs(async () => (await import('./commands/diff.ts')).run);

slipway
  .command('get')
  .description('list machines and their state')
  .argument('<kind>', 'machines, pools, kubernetes, volumes, backups, clusters, hosts, workers or osimages')
  .argument('[name]', 'only this one')
  .scopeOptions()
  .outputOption('table', ['wide', 'json', 'yaml', 'ansible', 'ssh-config'])
  .option('--cluster <name>', 'only those of this cluster')
  .option('--pool <name>', 'only the members of this pool')
  .option('-w, --watch', 'then print each change')
  .runs(async () => (await import('./commands/get.ts')).run);

slipway
  .command('describe')
  .description("show a machine's spec, drift, attempts and events")
  .argument('<name>', 'a machine, or pool/NAME, kubernetes/NAME, worker/NAME or osimage/NAME')
  .namespaceOption()
  .outputOption('text', ['json'])
  .runs(async () => (await import('./commands/describe.ts')).run);

slipway
  .command('events')
  .description('list what happened, to what, and who asked')
  .argument('[name]', 'only this one, as NAME or KIND/NAME; a pool, a cluster or a host includes its machines')
  .scopeOptions()
  .option('--since <duration>', 'all of this time, such as 7d (default: the latest 1000)', parseDuration)
  .option('-w, --watch', 'then print each new event')
  .outputOption('table', ['json'])
  .runs(async () => (await import('./commands/events.ts')).run);

slipway
  .command('retry')
  .description('try failed or stopped machines again, and wait for them')
  .argument('[names...]', 'machines, or pool/NAME, kubernetes/NAME, worker/NAME or maintenance/CLUSTER')
  .option('--failed', 'every machine that has failed, or whose last operation has')
  .scopeOptions()
  .waitOptions()
  .outputOption('text', ['json'])
  .runs(async () => (await import('./commands/retry.ts')).run);

const POWER = {
  stop: 'shut machines down, and keep them stopped',
  start: 'start stopped machines',
  restart: 'shut machines down and start them again, which completes changes that wait',
};
for (const action of ['stop', 'start', 'restart'] as const) {
  const command = slipway.command(action).description(POWER[action]).argument('<names...>', 'machines');
  if (action !== 'start') {
    command
      .option('--force', 'cut the power of a guest that has not shut down after --grace')
      .option('--grace <duration>', 'how long a guest has to shut down (default: 3m)', parseDuration)
      .option('--disrupt', "take a pool's members down at once and undrained, whatever it costs their cluster");
  }
  command
    .namespaceOption()
    .waitOptions()
    .runs(async () => (await import('./commands/power.ts')).runner(action));
}

slipway
  .command('replace')
  .description("destroy machines' VMs with their disks, and build new ones")
  .argument('<names...>', 'machines, members of pools, or pool/NAME for all its members')
  .manifestOptions({ required: false })
  .yesOption()
  .option('--unprotect', 'destroy protected VMs too')
  .localDataOption()
  .option('--cancel', 'call off a replacement that still waits')
  .waitOptions()
  .runs(async () => (await import('./commands/replace.ts')).run);

for (const [name, description] of Object.entries({
  pause: "hold pools' rollouts and healing",
  resume: 'let paused pools go on',
})) {
  slipway
    .command(name)
    .description(description)
    .argument('<names...>', 'such as pool/web or kubernetes/prod')
    .namespaceOption()
    .timeoutOption()
    .runs(async () => (await import('./commands/scale.ts')).pauser(name === 'pause'));
}

addHostCommands(slipway);

slipway
  .command('import')
  .description('print the manifest of a VM that exists, and change nothing')
  .argument('<vmid>', 'such as 105')
  .clusterOptions()
  .runs(async () => (await import('./commands/import.ts')).run);

slipway
  .command('delete')
  .description('delete machines with their VMs and disks, and wait until they are gone')
  .argument('[names...]', 'machines, or pool/NAME, kubernetes/NAME or worker/NAME')
  .manifestOptions({ required: false })
  .setOption('with -f: refuse if the files hold what is in another set')
  .yesOption()
  .option('--forget', 'stop managing the VMs, and leave them as they are')
  .option('--unprotect', 'destroy protected VMs too')
  .timeoutOption()
  .runs(async () => (await import('./commands/delete.ts')).run);

slipway
  .command('scale')
  .description("set a pool's replicas, until an applied manifest changes them")
  .argument('<pool>', "the pool's name")
  .requiredOption('--replicas <count>', 'how many members it is to have')
  .option('--unprotect', 'destroy protected members too')
  .localDataOption()
  .yesOption()
  .namespaceOption()
  .waitOptions()
  .runs(async () => (await import('./commands/scale.ts')).run);

slipway
  .command('kubeconfig')
  .description("print an administrator's kubeconfig for a Kubernetes cluster")
  .argument('<name>', "the cluster's name")
  .addOption(
    new Option('--ttl <duration>', 'for how long it is valid')
      .argParser(parseDuration)
      .default(parseDuration('720h'), '720h'),
  )
  .namespaceOption()
  .runs(async () => (await import('./commands/kubernetes.ts')).printKubeconfig);

slipway
  .command('backup')
  .description("save a Kubernetes cluster's etcd and keys in the home")
  .argument('<name>', "the cluster's name")
  .option('-o, --output <file>', 'also write the archive there')
  .namespaceOption()
  .runs(async () => (await import('./commands/kubernetes.ts')).takeBackup);

slipway
  .command('restore')
  .description("destroy a Kubernetes cluster's servers, and build new ones from a backup")
  .argument('<name>', "the cluster's name")
  .requiredOption('--from <file>', "a backup's name or file")
  .option('--keys-only', "only give this home the cluster's keys, and change no VM")
  .option('--unprotect', 'destroy protected servers too')
  .localDataOption()
  .yesOption()
  .namespaceOption()
  .waitOptions()
  .runs(async () => (await import('./commands/kubernetes.ts')).restoreCluster);

slipway
  .command('init')
  .description('write a first manifest from what a Proxmox cluster has')
  .option('--url <url>', 'the Proxmox API (default: PROXMOX_URL, else it asks)')
  .option('--token-id <id>', 'such as slipway@pve!cli (default: PROXMOX_TOKENID); its secret is in PROXMOX_SECRET')
  .option('--fingerprint <sha256>', "the certificate's, in place of confirming it (default: PROXMOX_FINGERPRINT)")
  .option('--ca <file>', "an authority of your own that signed the hosts' certificates")
  .option('--kubernetes', 'write a Kubernetes cluster in place of a machine')
  .option('--api <address>', "with --kubernetes: a free address for the cluster's API (default: it asks)")
  .option(
    '--addresses <range>',
    'with --kubernetes: free addresses for its nodes, such as 192.0.2.10-192.0.2.49/24 (default: DHCP)',
  )
  .option('--gateway <address>', 'the gateway for --addresses')
  .option('--ssh-key <file>', 'a public key to log in to the machine with')
  .option('--name <name>', "the cluster's name", 'lab')
  .namespaceOption()
  .option('-o, --output <file>', 'the file to write', 'slipway.yaml')
  .runs(async () => (await import('./commands/init.ts')).run);

slipway
  .command('doctor')
  .description('check a Proxmox cluster against manifests, and change nothing')
  .manifestOptions({ required: true })
  .setOption('taken so that the arguments of apply work here too; it changes no check')
  .outputOption('text', ['json'])
  .runs(async () => (await import('./commands/doctor.ts')).run);

slipway
  .command('orphans')
  .description("list Slipway's VMs and files that no machine claims")
  .manifestOptions({ required: true })
  .outputOption('text', ['json'])
  .option('--delete <uuids...>', 'delete these; never a running VM')
  .option('-y, --yes', 'do not ask on a terminal')
  .runs(async () => (await import('./commands/orphans.ts')).run);

slipway
  .command('worker')
  .description('do the work of applied files, or with --controllers of a Kubernetes cluster')
  .option('--controllers <names>', 'any of cluster-api, gardener and managed-os, with commas between')
  .option('--kubeconfig <file>', "the cluster to serve (default: KUBECONFIG, else the pod's service account)")
  .option('--source <name>', "the cluster's name in workflow ids (default: from the UID of kube-system)")
  .option('--namespace <name>', 'watch only this namespace')
  .option('--watch-filter <value>', 'serve only objects whose label cluster.x-k8s.io/watch-filter has this value')
  .option('--scheduler-plugin-config <file>', "the scheduler's defaults, in CAPPX's format")
  .option('--health-address <host:port>', 'serve /healthz, /readyz and /metrics there')
  .logLevelOption()
  .runs(async () => (await import('./commands/worker.ts')).run);

slipway
  .command('up')
  .description('run the embedded service (Temporal, its UI and a worker) in the foreground')
  .option('--install', "keep it running, also after reboots, as a systemd user unit with this shell's settings")
  .addOption(new Option('--uninstall', 'stop and remove that unit').conflicts('install'))
  .option('--listen <host:port>', 'with --install: run `slipway server` there (default: as it last ran in this home)')
  .option('--url <url>', 'with --listen: as for `slipway server`')
  .option('--tls-cert <file>', 'the same')
  .option('--tls-key <file>', 'the same')
  .logLevelOption()
  .runs(async () => (await import('./commands/service.ts')).up);

slipway
  .command('down')
  .description('stop the embedded service')
  .runs(async () => (await import('./commands/service.ts')).down);

addServerCommands(slipway);

slipway
  .command('demo')
  .description('build five machines on a simulated Proxmox cluster, and remove them')
  .option('--stay', 'keep the machines and the Temporal UI until Ctrl-C')
  .runs(async () => (await import('./commands/demo.ts')).run);

const sim = slipway.command('sim').description('run a stand-in server, or disturb it');

sim
  .command('proxmox')
  .description('serve a simulated Proxmox VE API on loopback')
  .option('--config <file>', 'its hosts, storages and guests (default: one host)')
  .option('--port <number>', 'default: any free one', parsePort)
  .runs(async () => (await import('./commands/sim-proxmox.ts')).run);

sim
  .command('host')
  .description('take a host of the running simulator down, bring it back or put it in maintenance; alone, list them')
  .argument('[name]', 'such as pve2')
  .addArgument(new Argument('[action]').choices(['down', 'up', 'maintenance', 'end-maintenance']))
  .option('--port <number>', "the simulator's, if several are running", parsePort)
  .runs(async () => (await import('./commands/sim-proxmox.ts')).runHost);

slipway
  .command('completion')
  .description('print the script that makes a shell complete these commands')
  .addArgument(new Argument('<shell>').choices(['bash', 'zsh', 'fish']))
  .action((shell: string) => console.log(readPackaged(`deploy/completion/slipway.${shell}`).trimEnd()));

slipway
  .command('__complete', { hidden: true })
  .argument('[words...]')
  .action(async (words: string[]) => console.log((await complete(slipway, words)).join('\n')));

handleOutputErrors();
try {
  await slipway.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.done : EXIT.badInput;
  else process.exitCode = reportError(error);
}
