import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ServiceFolder } from '../../../src/worker/service/folder.ts';

test('a service that a command starts has the webhook of the last one in the foreground', () => {
  const folder = new ServiceFolder(mkdtempSync(join(tmpdir(), 'slipway-webhook-')));
  onTestFinished(() => rmSync(folder.home, { recursive: true }));
  mkdirSync(folder.path);
  const start = (foreground: boolean, url?: string) =>
    folder.withWebhook({ SLIPWAY_WEBHOOK_URL: url }, foreground).SLIPWAY_WEBHOOK_URL;

  start(true, 'https://team.example');
  expect([start(false, 'https://mine.example'), start(false)]).toEqual([
    'https://mine.example',
    'https://team.example',
  ]);
  expect([start(true), start(false)]).toEqual([undefined, undefined]);
});
