import type { WorkerOptions } from '@temporalio/worker';

export const WORKER_TUNING = {
  // Each takes up to half a megabyte, and 1,500 take a large pool's worker past 1 GB. With fewer, a batch of 1,000
  // spends its time replaying evicted ones.
  maxCachedWorkflows: 1200,
  // Workflow code shares one thread, so more tasks at once would only wait there with their timeouts running.
  maxConcurrentWorkflowTaskExecutions: 40,
  // A task that finds no poller waiting is written to the database and read back.
  maxConcurrentWorkflowTaskPolls: 30,
  // An activity that follows a Proxmox task holds its slot throughout, and costs next to nothing meanwhile.
  maxConcurrentActivityTaskExecutions: 1000,
  maxConcurrentLocalActivityExecutions: 200,
  // A cancellation reaches an activity only in the reply to a heartbeat.
  maxHeartbeatThrottleInterval: '2s',
  defaultHeartbeatThrottleInterval: '2s',
  // How long a task waits for the worker that has its workflow cached, which may have been killed.
  stickyQueueScheduleToStartTimeout: '3s',
  // Time for a request in flight to get its reply. Activities are then cancelled, and another worker takes them up.
  shutdownGraceTime: '1s',
  // Below the 30 s that Kubernetes allows a pod.
  shutdownForceTime: '15s',
} satisfies Partial<WorkerOptions>;
