import { ApplicationFailure } from '@temporalio/activity';
import { EnvHttpProxyAgent, request } from 'undici';
import { textOf, type WebhookActivities } from '../core/events/webhook.ts';

const TIMEOUT_MS = 15_000;

/** The URL is a secret, so a failure says only a status or an error's code. */
export const createWebhookActivities = (url: URL | undefined): WebhookActivities => ({
  async postToWebhook(notice) {
    if (!url) throw failure('This worker has no SLIPWAY_WEBHOOK_URL. Give all workers the same one.');
    const status = await post(url, { text: textOf(notice), ...notice }).catch(({ code }: NodeJS.ErrnoException) => {
      throw failure(`The webhook cannot be reached (${typeof code === 'string' ? code : 'it does not answer'}).`);
    });
    if (status >= 300) throw failure(`The webhook answered with the status ${status}.`);
  },
});

const failure = (message: string): ApplicationFailure => ApplicationFailure.retryable(message, 'WebhookFailed');

/** It follows no redirect. */
async function post(url: URL, payload: object): Promise<number> {
  const login = `${decodeURIComponent(url.username)}:${decodeURIComponent(url.password)}`;
  const authorization = url.username ? `Basic ${Buffer.from(login).toString('base64')}` : undefined;
  const dispatcher = new EnvHttpProxyAgent();
  try {
    const { statusCode, body } = await request(url.origin + url.pathname + url.search, {
      method: 'POST',
      headers: { 'content-type': 'application/json', authorization },
      body: JSON.stringify(payload),
      signal: AbortSignal.timeout(TIMEOUT_MS),
      dispatcher,
    });
    await body.dump();
    return statusCode;
  } finally {
    await dispatcher.destroy();
  }
}
