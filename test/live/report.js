// The table, in Markdown and with no secret, to be pasted into a bug report.
import { readFileSync } from 'node:fs';

const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));
const DETAIL_LENGTH = 1000;

/** An image URL's query may be a signature. */
function redact(text, { secret, image }) {
  const secrets = [secret, new URL(image.url).search.slice(1)].filter(Boolean);
  return secrets.reduce((rest, one) => rest.replaceAll(one, '[hidden]'), text);
}

export function formatReport({ rows, facts, settings }) {
  const cellOf = (detail) => {
    const line = redact(detail, settings).replace(/\s+/g, ' ').trim();
    const short = line.length > DETAIL_LENGTH ? `${line.slice(0, DETAIL_LENGTH)}…` : line;
    return short.replace(/[|<]/g, '\\$&');
  };
  const table = [
    ['Step', 'Result', 'Seconds', 'Detail'],
    ...rows.map(({ step, result, seconds, detail }) => [step, result, seconds?.toFixed(1) ?? '', cellOf(detail)]),
  ];
  const widths = [0, 1, 2].map((column) => Math.max(...table.map((cells) => cells[column].length)));
  table.splice(1, 0, [...widths.map((width) => '-'.repeat(width)), '------']);
  const lines = table.map(
    (cells) => `| ${cells.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(' | ')} |`,
  );

  return [
    `- Slipway ${version}, on Node ${process.versions.node} (${process.platform} ${process.arch})`,
    ...(facts
      ? [
          `- Proxmox VE ${facts.proxmox}; hosts online: ${facts.hosts}; KVM: ${settings.kvm ? 'on' : 'off'}`,
          `- Storages: ${facts.storages.join(', ') || 'none that the token may see'}`,
        ]
      : []),
    '',
    ...lines,
  ].join('\n');
}
