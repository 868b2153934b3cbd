// Options that several commands share.
import { Command, InvalidArgumentError, Option } from 'commander';
import { durationMs } from '../manifests/duration.ts';
import type { Goal } from '../operations/kinds/kind.ts';
import { EXIT } from './exit.ts';

/** Reads `90s`, `1h30m` or `7d` as milliseconds. */
export function parseDuration(text: string): number {
  if (/^(\d+(\.\d+)?(ms|s|m|h|d))+$/.test(text)) return durationMs(text);
  throw new InvalidArgumentError('Write a number and a unit, such as 90s, 20m or 1h30m.');
}

export function parsePort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError('Write a port from 1 to 65535, or 0 for any free one.');
}

/** A command, with the options that several share. Its help lists them in the order in which they were added. */
export class SlipwayCommand extends Command {
  override createCommand(name?: string): SlipwayCommand {
    return new SlipwayCommand(name);
  }

  /** `load` gives a function of the command's arguments and options, which may return an exit code. */
  runs(load: () => Promise<(...parameters: never[]) => Promise<number | void>>): this {
    return this.action(async (...parameters: unknown[]) => {
      const run = await load();
      process.exitCode = (await run(...(parameters as never[]))) ?? EXIT.done;
    });
  }

  manifestOptions({ required }: { required: boolean }): this {
    const files = new Option('-f, --file <path>', 'a manifest, a folder of them, or - for standard input; repeats');
    files.argParser((path: string, paths: string[] = []) => [...paths, path]).makeOptionMandatory(required);
    return this.addOption(files)
      .option('--env', 'fill in each ${NAME} of the manifests from the environment')
      .namespaceOption();
  }

  setOption(meaning = 'the set that these files are; --prune compares with it, from any checkout'): this {
    return this.option('--set <name>', meaning);
  }

  namespaceOption(): this {
    return this.option('-n, --namespace <name>', 'the namespace (default: default)');
  }

  scopeOptions(): this {
    return this.namespaceOption().option('-A, --all-namespaces', 'in every namespace');
  }

  clusterOptions(): this {
    return this.option('--cluster <name>', 'which cluster; needed only where there are several').namespaceOption();
  }

  outputOption(usual: 'text' | 'table', formats: string[]): this {
    return this.addOption(new Option('-o, --output <format>', `in place of the ${usual}`).choices(formats));
  }

  yesOption(): this {
    return this.option('-y, --yes', 'do not ask; needed where there is no terminal');
  }

  localDataOption(): this {
    return this.option('--delete-local-data', 'also destroy members that hold the only copy of a PersistentVolume');
  }

  waitOptions(): this {
    return this.waitOption().timeoutOption();
  }

  waitOption(): this {
    const wait = new Option('--wait <until>', 'what to wait for').choices(['running', 'address', 'none']);
    return this.addOption(wait.default('running'));
  }

  timeoutOption(): this {
    const timeout = new Option('--timeout <duration>', 'how long to wait; the work goes on afterwards');
    return this.addOption(timeout.argParser(parseDuration).default(parseDuration('20m'), '20m'));
  }

  logLevelOption(): this {
    return this.option('--log-level <level>', 'debug, info, warn or error (default: SLIPWAY_LOG_LEVEL, else info)');
  }
}

/** What those options give a command that waits. */
export interface WaitFlags {
  namespace?: string;
  wait: Goal | 'none';
  timeout: number;
}

/** The same for one that may destroy VMs. */
export interface DestroyFlags extends WaitFlags {
  yes?: boolean;
  unprotect?: boolean;
  deleteLocalData?: boolean;
}

/** The same for one that reports on manifests. */
export interface ReportFlags {
  file: string[];
  env?: boolean;
  set?: string;
  namespace?: string;
  output?: 'json';
}
