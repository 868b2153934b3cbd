// What the shell scripts of deploy/completion ask for. It is read from the command table, so it cannot go stale.
import type { Command, Option } from 'commander';

/** Tells the shell to complete a file name itself. */
const FILES = [':files'];

/** The candidates for the last of `words`, which is the one being typed. */
export async function complete(root: Command, words: string[]): Promise<string[]> {
  const typed = words.at(-1) ?? '';
  const { command, operands, pending } = walk(root, words.slice(0, -1));
  if (pending && /<(path|file)>/.test(pending.flags)) return FILES;
  const candidates = pending
    ? (pending.argChoices ?? [])
    : typed.startsWith('-')
      ? flagsOf(command)
      : await operandsOf(command, operands);
  return candidates.filter((candidate) => candidate.startsWith(typed));
}

function walk(root: Command, words: string[]): { command: Command; operands: number; pending?: Option } {
  let [command, operands] = [root, 0];
  let pending: Option | undefined;
  for (const word of words) {
    const subcommand = command.commands.find((each) => each.name() === word);
    if (pending) pending = undefined;
    else if (word.startsWith('-'))
      pending = command.options.find((o) => o.required && [o.short, o.long].includes(word));
    else if (subcommand) command = subcommand;
    else operands++;
  }
  return { command, operands, pending };
}

function flagsOf(command: Command): string[] {
  const options = command.createHelp().visibleOptions(command);
  return options.flatMap(({ long }) => long ?? []);
}

async function operandsOf(command: Command, given: number): Promise<string[]> {
  const subcommands = command.createHelp().visibleCommands(command);
  if (subcommands.length > 0) return subcommands.map((each) => each.name());
  const argument = command.registeredArguments[given];
  if (argument?.name() === 'kind')
    return [
      ...Object.keys((await import('../operations/kinds/index.ts')).KINDS),
      'backups',
      'clusters',
      'hosts',
      'volumes',
    ];
  return argument?.argChoices ?? [];
}
