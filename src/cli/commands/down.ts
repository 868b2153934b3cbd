import { ServiceFolder } from '../../worker/embedded/folder.ts';
import { stopService } from '../../worker/embedded/stop.ts';
import { slipwayHome } from '../../worker/home.ts';

export async function run(): Promise<void> {
  const stopped = await stopService(new ServiceFolder(slipwayHome()));
  console.log(
    stopped
      ? 'The embedded service has stopped. Unfinished work goes on when a command starts it again.'
      : 'The embedded service is not running.',
  );
}
