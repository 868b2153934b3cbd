/** A flag or environment variable is wrong, and nothing was done. */
export class SettingsError extends Error {}

/** Temporal, or the embedded service, cannot be used. The message says why, and what to do. */
export class ServiceError extends Error {
  /** Whether waiting may cure it. */
  readonly transient: boolean;

  constructor(message: string, { transient = false }: { transient?: boolean } = {}) {
    super(message);
    this.transient = transient;
  }
}
