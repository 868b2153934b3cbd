import { ServiceFolder } from '../../embedded-service/folder.ts';
import { keepHomePrivate } from '../../embedded-service/private-home.ts';
import { stopService } from '../../embedded-service/stop.ts';
import { slipwayHome } from '../../process/home.ts';

export async function run(): Promise<void> {
  const home = slipwayHome();
  keepHomePrivate(home);
  const stopped = await stopService(new ServiceFolder(home));
  console.log(
    stopped
      ? 'The embedded service has stopped. Unfinished work goes on when a command starts it again.'
      : 'The embedded service is not running.',
  );
}
