/** Text from Proxmox, a guest or a file stays text: no escape sequences, line breaks or reordering marks. */
export const printable = (text: string): string =>
  text.replace(/[\t\n\r\u2028\u2029]+/g, ' ').replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, '');
