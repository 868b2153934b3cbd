import { expect, test } from 'vitest';
import { textOf } from '../../../src/core/events/webhook.ts';
import { eventSettings } from '../../../src/worker/events/settings.ts';

const failed = {
  kind: 'machine',
  namespace: 'default',
  name: 'web',
  event: 'Failed',
  reason: 'StartFailed',
  message: 'No.',
};

test("a user's text makes no mention, link or markup", () => {
  const hostile = '`\n@channel <!here> <@U1> &lt;!everyone&gt; [x](https://evil.example) www.evil.example *bold*';
  const text = textOf({
    events: [{ ...failed, name: hostile, namespace: hostile, reason: hostile, message: hostile }],
    omitted: 0,
  });
  expect(text).not.toMatch(/@\w|[<>\n]|&\w|:\/\/|\.example/);
  expect(text.replace(/`[^`]*`/g, 'CODE')).toBe('CODE in namespace CODE: Failed (CODE). CODE');
});

test('events that are alike share a line, and a message stays short however many there are', () => {
  const alike = ['a', 'b', 'c', 'd'].map((name) => ({ ...failed, name }));
  expect(textOf({ events: alike, omitted: 0 })).toBe(
    '`machine/a, machine/b, machine/c and 1 more`: Failed (StartFailed). The first of 4 says: `No.`',
  );
  const long = { ...failed, name: 'n'.repeat(63), message: 'm'.repeat(1000) };
  const events = Array.from({ length: 300 }, (_, index) => ({ ...long, namespace: `${'s'.repeat(60)}${index}` }));
  const text = textOf({ events, omitted: 6 });
  expect(text.length).toBeLessThan(4000);
  expect(text).toContain('There are 300 more events');
});

test.each(['hooks.example/key-1', 'ftp://hooks.example/key-1'])('%s is refused as a webhook, and not quoted', (url) => {
  expect(() => eventSettings({ SLIPWAY_WEBHOOK_URL: url })).toThrow(
    /^SLIPWAY_WEBHOOK_URL must be a URL that begins with https:\/\/ or http:\/\/\.$/,
  );
});
