// An installation is one set of records: a Temporal namespace. Each VM names the one that manages it.

/** Another installation has the machine's VM, so nothing more is done to it. */
export const isTakenOver = ({ reason }: { reason?: string | null }): boolean => reason === 'TakenOver';

/** A sentence to put before a cure, or nothing if the VMs name no other installation. */
export const whoseVms = (installation: string | undefined): string =>
  installation
    ? `Another installation of Slipway, ${installation}, manages what is there, and will let go of what you take over. `
    : '';
