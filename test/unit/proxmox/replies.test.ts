import { expect, test } from 'vitest';
import { ProxmoxError } from '../../../src/proxmox/client/errors.ts';
import { dataOf, isProxmoxs, notProxmoxs, parseBody } from '../../../src/proxmox/client/http.ts';

const read = { method: 'GET', path: '/nodes/pve2/qemu', host: 'pve2', repeatable: true };
const write = { ...read, method: 'POST', repeatable: false };
const replyOf = ({ text = '', ...reply }) => ({
  ...{ from: 'pve:443', status: 500, phrase: '', headers: {}, text, body: parseBody(text) },
  ...reply,
});

test.for([
  { name: 'a rate limit', status: 429, text: 'Too Many Requests' },
  { name: 'a redirect to a login', status: 302, headers: { location: 'https://login.example/' } },
  { name: 'the login page itself', status: 200, text: '<html></html>' },
  { name: 'a challenge', status: 401, headers: { 'www-authenticate': 'Basic' } },
  { name: 'a forbidden address', status: 403, phrase: 'Forbidden' },
  { name: "a gateway's JSON", status: 403, text: '{"message":"Permission check failed"}' },
  { name: 'JSON with no data', status: 200, text: '{"ok":true}' },
  { name: 'an error page', status: 500, text: '<h1>VM 100 already exists</h1>' },
  { name: 'a missing route', status: 404, text: '404 page not found' },
])("$name is not Proxmox's, and proves nothing of a write", (one) => {
  const reply = replyOf(one);
  expect(isProxmoxs(reply)).toBe(false);
  expect([notProxmoxs(read, reply).reason, notProxmoxs(write, reply).reason]).toEqual([
    'ProxmoxUnreachable',
    'OutcomeUnknown',
  ]);
});

test.for([
  { name: 'a rejected token', status: 401, want: 'AuthenticationFailed' },
  {
    name: 'a refused upload',
    status: 403,
    phrase: 'Permission check failed (/storage/a, X)',
    want: 'PermissionDenied',
  },
  { name: 'a host that is down', status: 595, text: 'No route to host', want: 'HostOffline' },
  {
    name: 'a host that was removed',
    text: `{"data":null,"message":"hostname lookup 'pve2' failed - x"}`,
    want: 'HostOffline',
  },
  { name: 'a daemon that is slow', status: 596, want: 'OutcomeUnknown' },
])("$name is Proxmox's, even through a proxy", ({ want, ...one }) => {
  expect(isProxmoxs(replyOf(one))).toBe(true);
  expect(() => dataOf(write, replyOf(one))).toThrow(expect.objectContaining({ reason: want }));
});

test('a field that is null counts as absent', () => {
  const text = '{"data":[{"node":"pve2","ssl_fingerprint":null}]}';
  expect(dataOf(read, replyOf({ status: 200, text }))).toStrictEqual([{ node: 'pve2' }]);
});

test.for([
  {
    name: 'the first complaint',
    exit: 'download failed: exit code 4',
    log: ['Resolving a.example... failed: Name or service not known.', 'wget: unable to resolve host address'],
    want: { reason: 'DownloadFailed', message: expect.stringContaining('(Resolving a.example... failed: Name') },
  },
  {
    name: 'a full disk, wherever it stands',
    exit: 'download failed: exit code 3',
    log: ['failed: Network is unreachable.', "Cannot write to 'a' (No space left on device)."],
    want: { reason: 'StorageFull' },
  },
  {
    name: 'a zvol that has no room to grow',
    exit: "zfs error: cannot set property for 'rpool/vm-900-disk-0': size is greater than available space",
    log: [],
    want: { reason: 'StorageFull' },
  },
  ...[
    'no such logical volume pve/vm-902-disk-9',
    "timeout: no zvol device link for 'vm-902-disk-9' found after 300 sec.",
  ].map((exit) => ({ name: exit, exit, log: [], want: { code: 'NoSuchVolume' } })),
  {
    name: "QEMU's last word, and not its warnings",
    exit: 'start failed: QEMU exited with code 1',
    log: ['kvm: warning: host lacks a feature', "bridge 'vmbr9' is odd", 'TASK ERROR: start failed'],
    want: { reason: 'StartFailed', message: expect.stringContaining("(bridge 'vmbr9' is odd)") },
  },
  {
    name: "no URL's signature",
    exit: 'download failed: exit code 8',
    log: ['error at https://a.example/b?signature=private'],
    want: { message: expect.stringContaining('(error at https://a.example/b)') },
  },
])('a failed task quotes $name', ({ exit, log, want }) => {
  expect(new ProxmoxError('Task', exit, log)).toMatchObject(want);
});
