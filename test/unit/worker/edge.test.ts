import { setTimeout as delay } from 'node:timers/promises';
import { CancelledFailure, Context } from '@temporalio/activity';
import { afterEach, expect, test, vi } from 'vitest';
import { withReasons } from '../../../src/activities/edge.ts';

afterEach(() => vi.restoreAllMocks());

function inActivity() {
  const controller = new AbortController();
  const context = { info: {}, cancellationSignal: controller.signal, cancellationDetails: { notFound: true } };
  vi.spyOn(Context, 'current').mockReturnValue(context);
  return controller;
}

test('a wait whose workflow was terminated ends as cancelled, and asks for no bug report', async () => {
  const controller = inActivity();
  const waiting = withReasons({ wait: () => delay(60_000, undefined, { signal: controller.signal }) }).wait();
  const cancelled = new CancelledFailure('NOT_FOUND');
  controller.abort(cancelled);
  await expect(waiting).rejects.toBe(cancelled);
});

test('any other error after a cancellation is still reported', async () => {
  inActivity().abort(new CancelledFailure('NOT_FOUND'));
  const { slip } = withReasons({ slip: () => Promise.reject(new TypeError('a slip')) });
  await expect(slip()).rejects.toMatchObject({ type: 'InternalError' });
});
