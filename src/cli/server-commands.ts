// The commands of a team's server and of its clients.
import type { SlipwayCommand } from './options.ts';

export function addServerCommands(slipway: SlipwayCommand): void {
  slipway
    .command('server')
    .description('run the service for a team, behind one TLS port')
    .requiredOption('--listen <host:port>', 'such as :7443 for every interface')
    .option('--url <url>', 'where others find it (default: from --listen and the host name)')
    .option('--tls-cert <file>', 'its certificate, with the chain (default: it makes one)')
    .option('--tls-key <file>', "that certificate's key")
    .logLevelOption()
    .runs(async () => (await import('./commands/server.ts')).run);

  const token = slipway.command('token').description('let people and programs use the server');
  token
    .command('create')
    .description('print a new token, once')
    .argument('<name>', 'whose it is, as events will say')
    .runs(async () => (await import('./commands/tokens.ts')).create);
  token
    .command('revoke')
    .description('end a token at once, with its connections and sign-ins')
    .argument('<name>', "the token's name")
    .runs(async () => (await import('./commands/tokens.ts')).revoke);
  token
    .command('list')
    .description("list the tokens' names")
    .outputOption('table', ['json'])
    .runs(async () => (await import('./commands/tokens.ts')).list);

  slipway
    .command('login')
    .description(
      'send all later commands to a server; the token is asked for, or read from SLIPWAY_TOKEN or standard input',
    )
    .argument('<url>', 'such as https://slipway.example.com:7443')
    .option('--fingerprint <sha256>', "its certificate's, in place of confirming it")
    .runs(async () => (await import('./commands/login.ts')).login);

  slipway
    .command('logout')
    .description('forget the server and the token')
    .runs(async () => (await import('./commands/login.ts')).logout);
}
