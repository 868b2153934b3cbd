export interface Finding {
  check:
    | 'connection'
    | 'version'
    | 'quorum'
    | 'hosts'
    | 'privileges'
    | 'backups'
    | 'storage'
    | 'bridges'
    | 'pools'
    | 'tags'
    | 'kvm'
    | 'templates'
    | 'volumes'
    | 'capacity'
    | 'images';
  /** A `problem` would stop a machine; a `warning` would not. */
  level: 'ok' | 'skipped' | 'warning' | 'problem';
  message: string;
  /** Commands to run as root on a Proxmox host. */
  cure?: string[];
}

/** Names come from manifests and from Proxmox, and these lines get pasted into a root shell. */
export const command = (...words: string[]): string =>
  words.map((word) => (/^[\w@./,:-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`)).join(' ');
