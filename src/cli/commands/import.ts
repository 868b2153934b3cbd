import type { ClusterOptions } from '../../operations/clusters/get.ts';
import { InputError } from '../../operations/errors.ts';
import { printNote, perform } from '../session.ts';
import { escapeControls } from '../text.ts';

export async function run(vmid: string, { cluster, namespace }: ClusterOptions): Promise<void> {
  if (!/^\d{3,9}$/.test(vmid)) throw new InputError(`"${vmid}" is no VMID. Give a number such as 105.`);
  const { manifest, notes } = await perform('import', { vmid: Number(vmid), cluster, namespace });
  console.log(escapeControls(manifest).trimEnd());
  // On a terminal, the manifest's comments have just said the same.
  if (!process.stdout.isTTY) notes.forEach(printNote);
}
