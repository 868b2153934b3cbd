import { ServiceFolder } from '../../embedded-service/folder.ts';
import { stopService } from '../../embedded-service/stop.ts';
import { slipwayHome } from '../../process/home.ts';

export async function run(): Promise<void> {
  const stopped = await stopService(new ServiceFolder(slipwayHome()));
  console.log(
    stopped
      ? 'The embedded service has stopped. Unfinished work goes on when a command starts it again.'
      : 'The embedded service is not running.',
  );
}
