/** A flag or environment variable is wrong, and nothing was done. */
export class SettingsError extends Error {}

/** Temporal, or the embedded service, cannot be used. The message says why, and what to do. */
export class ServiceError extends Error {
  /** Whether waiting may cure it. */
  readonly passing: boolean;

  constructor(message: string, { passing = false }: { passing?: boolean } = {}) {
    super(message);
    this.passing = passing;
  }
}
