// The least that a program can do to list the machines' workflows. Usage: list.js ADDRESS
import { Client, Connection } from '@temporalio/client';

const client = new Client({ connection: await Connection.connect({ address: process.argv[2] }) });
const query = "WorkflowType = 'machine' AND ExecutionStatus = 'Running'";
for await (const { workflowId } of client.workflow.list({ query, pageSize: 1000 })) console.log(workflowId);
await client.connection.close();
