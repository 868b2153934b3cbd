// Options that several commands share.
import { InvalidArgumentError, Option } from 'commander';

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** Reads `90s`, `20m` or `1h30m` as milliseconds. */
export function parseDuration(text: string): number {
  const parts = [...text.matchAll(/(\d+(?:\.\d+)?)(ms|s|m|h)/gy)];
  if (text === '' || parts.map(([part]) => part).join('') !== text) {
    throw new InvalidArgumentError('Write a number and a unit, such as 90s, 20m or 1h30m.');
  }
  return parts.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
}

export function parsePort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError('Write a port from 1 to 65535, or 0 for any free one.');
}

export const filesOption = (): Option =>
  new Option('-f, --file <path>', 'a manifest, a folder of them, or - for standard input; repeats').argParser(
    (path: string, paths: string[] = []) => [...paths, path],
  );

export const namespaceOption = (): Option => new Option('-n, --namespace <name>', 'the namespace (default: default)');

export const allNamespacesOption = (): Option => new Option('-A, --all-namespaces', 'in every namespace');

export const clusterOption = (): Option =>
  new Option('--cluster <name>', 'which cluster; needed only where there are several');

export const jsonOption = (): Option => new Option('-o, --output <format>', 'in place of the text').choices(['json']);

export const yesOption = (): Option => new Option('-y, --yes', 'do not ask; needed where there is no terminal');

export const waitOption = (): Option =>
  new Option('--wait <until>', 'what to wait for').choices(['running', 'address', 'none']).default('running');

export const timeoutOption = (): Option =>
  new Option('--timeout <duration>', 'how long to wait; the work goes on afterwards')
    .argParser(parseDuration)
    .default(parseDuration('20m'), '20m');
