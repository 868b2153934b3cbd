import type { Report } from '../problems.ts';

/** The URL goes into workflow history and Proxmox's task log, so it may hold no credentials. Messages never quote it. */
export function readUrl(text: string, report: Report, example: string): URL | undefined {
  const trimmed = text.trim();
  if (/^[^/]*\/\/[^/]*@/.test(trimmed)) {
    return void report.problem('holds credentials, which would show in logs. Remove what comes before the "@".');
  }
  const url = /^https?:\/\/[^\s/\\]\S*$/i.test(trimmed) && URL.canParse(trimmed) ? new URL(trimmed) : undefined;
  return url ?? void report.problem(`is no HTTP or HTTPS URL. Write it like ${example}, with no spaces.`);
}
