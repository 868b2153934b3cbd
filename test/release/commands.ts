/** Each command, flag and choice that `--help` shows, such as `slipway get --output json`. */
export async function commandsOf(cli, words: string[] = []) {
  const { stdout } = await cli.run([...words, '--help']);
  const entries = (title: string) => {
    const section = new RegExp(`^${title}:\\n((?:  .*\\n)+)`, 'm').exec(stdout)?.[1] ?? '';
    return section.replace(/\n {3,}/g, ' ').match(/\S.*/g) ?? [];
  };
  const command = ['slipway', ...words].join(' ');
  const found = [command, ...entries('Options').flatMap((entry) => flagsOf(entry).map((flag) => `${command} ${flag}`))];
  for (const [name] of entries('Commands').map((entry) => entry.split(' '))) {
    if (name !== 'help') found.push(...(await commandsOf(cli, [...words, name])));
  }
  return found;
}

function flagsOf(entry: string) {
  const [, short, long] = /^(?:(-\w), )?(--[\w-]+)/.exec(entry);
  const choices = JSON.parse(`[${/choices: ((?:"[^"]*"(?:, (?="))?)+)/.exec(entry)?.[1] ?? ''}]`);
  return [long, ...(short ? [`${short} is ${long}`] : []), ...choices.map((choice) => `${long} ${choice}`)];
}
