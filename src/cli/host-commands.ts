// The commands for Proxmox's hosts, as part of the table in main.ts.
import { parseDuration, type SlipwayCommand } from './options.ts';

export function addHostCommands(slipway: SlipwayCommand): void {
  slipway
    .command('maintain')
    .description('empty hosts one at a time, have each worked on, and put its machines back')
    .argument('[hosts...]', 'such as pve1 pve2, in this order')
    .option('--all', 'every host of the cluster')
    .option('--run <command>', 'run this here for each empty host, with SLIPWAY_HOST and SLIPWAY_HOST_ADDRESS set')
    .option('--reboot', 'reboot each host, after the command')
    .option('--disrupt', 'shut members that cannot move down at once and undrained, whatever it costs their cluster')
    .option('--dry-run', 'show the plan, and do nothing')
    .option('--cancel', 'call off the maintenance that is under way, and put the machines back')
    .clusterOptions()
    .yesOption()
    .waitOption()
    .option(
      '--timeout <duration>',
      'how long to wait (default: until the end); the work goes on afterwards',
      parseDuration,
    )
    .outputOption('text', ['json'])
    .runs(async () => (await import('./commands/maintain.ts')).run);

  slipway
    .command('rebalance')
    .description("migrate the fewest machines that restore the pools' spread")
    .option('--dry-run', 'show the plan, and do nothing')
    .clusterOptions()
    .option('-y, --yes', 'do not ask on a terminal')
    .waitOptions()
    .outputOption('text', ['json'])
    .runs(async () => (await import('./commands/rebalance.ts')).run);

  slipway
    .command('cordon')
    .description('keep new machines off a host')
    .argument('<host>', 'such as pve2')
    .clusterOptions()
    .runs(async () => (await import('./commands/hosts.ts')).runner(true));

  slipway
    .command('uncordon')
    .description('let a host take machines again')
    .argument('<host>', 'such as pve2')
    .clusterOptions()
    .runs(async () => (await import('./commands/hosts.ts')).runner(false));

  slipway
    .command('drain')
    .description("cordon a host, and migrate Slipway's machines off it")
    .argument('<host>', 'such as pve2')
    .clusterOptions()
    .option('--dry-run', 'show the plan, and do nothing')
    .option('--replace', 'replace the pool members that cannot move, which destroys their VMs')
    .option('--unprotect', 'with --replace, destroy protected VMs too')
    .localDataOption()
    .yesOption()
    .waitOptions()
    .runs(async () => (await import('./commands/hosts.ts')).run);
}
