export { managedOSImage } from './managed-os-image.ts';
