// What the webhook is sent. Slack and Mattermost both show `text`, and each has a markup of its own.
import { z } from 'zod';
import { groupBy } from '../maps.ts';
import { signal, type SharedWorkflow } from '../signals.ts';
import { someOf } from '../words.ts';
import { eventSchema, objectOf, type SlipwayEvent } from './event.ts';

export const webhookOf = (source: string): SharedWorkflow => ({
  type: 'webhook',
  id: `webhook/${source}`,
  summary: 'Sends the webhook what needs a person',
});

export const NOTIFY_SIGNAL = signal('notify', z.array(eventSchema));

/** One message. `omitted` counts the events that it had no room for. */
export interface Notice {
  events: SlipwayEvent[];
  omitted: number;
}

export interface WebhookActivities {
  postToWebhook: (notice: Notice) => Promise<void>;
}

export const isOfDeadHost = ({ kind, reason }: SlipwayEvent): boolean => kind === 'machine' && reason === 'HostOffline';

export const hostOf = ({ cluster, host }: SlipwayEvent): string => `${cluster}/${host}`;

/** Mattermost may be set to refuse more than 4,000 characters. */
const SHOWN = { lines: 6, names: 3, characters: 300 };

export function textOf({ events, omitted }: Notice): string {
  const alike = (one: SlipwayEvent): string =>
    isOfDeadHost(one) ? hostOf(one) : JSON.stringify([one.kind, one.namespace, one.event, one.reason]);
  const groups = [...groupBy(events, alike).values()];
  const more = omitted + groups.slice(SHOWN.lines).flat().length;
  const lines = groups.slice(0, SHOWN.lines).map(lineOf);
  return [...lines, ...(more > 0 ? [`There are ${more} more events, which \`slipway events -A\` lists.`] : [])].join(
    '\n',
  );
}

function lineOf(group: SlipwayEvent[]): string {
  const first = group[0] as SlipwayEvent;
  const { namespace, event, reason, message, cluster, host } = first;
  const objects = [...new Set(group.map(objectOf))];
  const names = quoted(someOf(objects, SHOWN.names));
  if (isOfDeadHost(first)) {
    const machines = `${objects.length} machine${objects.length === 1 ? '' : 's'}`;
    return `Host ${quoted(host ?? '')} of cluster ${quoted(cluster ?? '')} is offline, with ${machines}: ${names}`;
  }
  const where = namespace && namespace !== 'default' ? ` in namespace ${quoted(namespace)}` : '';
  const what = `${word(event)}${reason && reason !== event ? ` (${word(reason)})` : ''}`;
  return `${names}${where}: ${what}. ${group.length > 1 ? `The first of ${group.length} says: ` : ''}${quoted(message)}`;
}

const word = (code: string): string => (/^[a-z]+$/i.test(code) ? code : quoted(code));

/** As code, which neither formats. Slack finds mentions and links even there, so a space of no width breaks them. */
function quoted(text: string): string {
  const clipped = text.length > SHOWN.characters ? `${text.slice(0, SHOWN.characters)}…` : text;
  const plain = clipped
    .replace(/[\s\p{Cc}\p{Cf}]+/gu, ' ')
    .replace(/[`<>]/g, (mark) => ({ '<': '‹', '>': '›' })[mark] ?? "'")
    .replace(/@|&(?=\S)|:(?=\/\/)|\.(?=[a-z]{2})/gi, '$&\u200b');
  return `\`${plain.trim() || '-'}\``;
}
