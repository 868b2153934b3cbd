import { sleep } from '@temporalio/workflow';

export async function spin() {
  await sleep(1);
  for (;;) await null;
}

export async function rest() {
  await sleep(1);
  return 'rested';
}
