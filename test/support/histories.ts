import type { Client } from '@temporalio/client';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** These name the machine that ran the test, and a replay does not read them. */
const LOCAL_FIELDS = ['identity', 'stackTrace', 'stickyTaskQueue'];

/** For scripts/record-histories.js. A server that a test has left dead has nothing to give. */
export async function saveHistories(client: Client, folder: string) {
  try {
    for await (const { workflowId, runId, type } of client.workflow.list()) {
      const history = JSON.parse(historyToJSON(await client.workflow.getHandle(workflowId, runId).fetchHistory()));
      const text = JSON.stringify({ type, workflowId, history }, (key, value) => {
        if (LOCAL_FIELDS.includes(key)) return undefined;
        return key === 'taskQueue' && value.normalName ? { name: value.normalName } : value;
      });
      writeFileSync(join(folder, `${runId}.json`), text);
    }
  } catch (error) {
    console.warn(`No histories were saved: ${error.message}`);
  }
}
