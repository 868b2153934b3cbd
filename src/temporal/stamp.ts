// Writes who asked into a request to Temporal, over whatever its sender claims.
import { defaultPayloadConverter } from '@temporalio/common';
import { ASKER_HEADER, identityOf, type Asker } from '../core/asker.ts';

type Message = Record<string, unknown>;

const isMessage = (value: unknown): value is Message => typeof value === 'object' && value !== null;

/** A batch, and a start that comes with an update, have requests inside them. */
const INNER = ['startWorkflow', 'signalOperation', 'terminationOperation', 'cancellationOperation', 'resetOperation'];

/** For a decoded protobuf message and for the JSON of the HTTP API, which both take bytes as base64. */
export function stamp(request: Message, asker: Asker, { isReset }: { isReset: boolean }): void {
  const { metadata, data } = defaultPayloadConverter.toPayload(asker);
  const base64 = (bytes?: Uint8Array | null): string => Buffer.from(bytes ?? []).toString('base64');
  const payload = { metadata: { encoding: base64(metadata?.encoding) }, data: base64(data) };
  const { fields } = isMessage(request.header) ? request.header : { fields: {} };
  request.identity = identityOf(asker);
  request.header = { fields: { ...(fields as object), [ASKER_HEADER]: payload } };
  // Temporal drops a reset's identity, and keeps its reason.
  if (isReset)
    request.reason = `${typeof request.reason === 'string' ? request.reason : ''} (${identityOf(asker)})`.trim();
  const holders = [request, ...(Array.isArray(request.operations) ? (request.operations as unknown[]) : [])];
  for (const inner of holders.filter(isMessage).flatMap((holder) => INNER.map((name) => holder[name])))
    if (isMessage(inner)) stamp(inner, asker, { isReset: false });
}
