import { perform } from '../session.ts';
import { formatTable } from '../table.ts';
import { formatDuration, formatJson } from '../text.ts';

export async function create(name: string): Promise<void> {
  console.log(await perform('createToken', { name }));
  console.error('This is the only time that it is shown. Whoever has it can do all that you can.');
}

export async function revoke(name: string): Promise<void> {
  const made = (await perform('getTokens', {})).filter((token) => token.createdBy === name && token.name !== name);
  await perform('revokeToken', { name });
  console.log(`${name} revoked`);
  if (made.length > 0)
    console.error(`The tokens that ${name} made still work: ${made.map((token) => token.name).join(', ')}.`);
}

export async function list({ output }: { output?: 'json' }): Promise<void> {
  const items = await perform('getTokens', {});
  const rows = items.map(({ name, createdBy, createdAt }) => [
    name,
    createdBy,
    formatDuration(Date.now() - Date.parse(createdAt)),
  ]);
  if (output) console.log(formatJson({ items }));
  else if (items.length > 0) console.log(formatTable([['NAME', 'MADE BY', 'AGE'], ...rows]));
  else console.error('There are no tokens. `slipway token create NAME` makes one.');
}
