import type { z } from 'zod';

export interface Problem {
  /** The document at fault. */
  kind: 'Worker' | 'Cluster';
  field: string;
  message: string;
  /** No retry can help, so Gardener should stop and tell the shoot's owner. */
  permanent?: boolean;
}

export class PlanError extends Error {
  readonly problems: Problem[];

  constructor(problems: Problem[]) {
    super(problems.map(({ kind, field, message }) => `${kind} ${field}: ${message}`).join('; '));
    this.problems = problems;
  }
}

/** A place in a Worker or its Cluster, so that whatever goes wrong there can name it. */
export class Field {
  readonly #kind: Problem['kind'];
  readonly #path: string;

  constructor(kind: Problem['kind'], path = '') {
    this.#kind = kind;
    this.#path = path;
  }

  at(...keys: PropertyKey[]): Field {
    const tail = keys.map((key) => (typeof key === 'number' ? `[${key}]` : `.${String(key)}`)).join('');
    return new Field(this.#kind, `${this.#path}${tail}`.replace(/^\./, ''));
  }

  problem(message: string): Problem {
    return { kind: this.#kind, field: this.#path, message };
  }

  /** For what may yet come right, such as an image that the cloud profile has still to list. */
  fail(message: string): never {
    throw new PlanError([this.problem(message)]);
  }

  refuse(message: string): never {
    throw new PlanError([{ ...this.problem(message), permanent: true }]);
  }

  decode<T>(schema: z.ZodType<T>, value: unknown): T {
    const result = schema.safeParse(value, { error: ({ input }) => (input === undefined ? 'is required' : undefined) });
    if (result.success) return result.data;
    const problems = result.error.issues.flatMap((issue) =>
      issue.code === 'unrecognized_keys'
        ? issue.keys.map((key) => this.at(...issue.path, key).problem(UNKNOWN_FIELD))
        : [this.at(...issue.path).problem(issue.message)],
    );
    throw new PlanError(problems.map((problem) => ({ ...problem, permanent: true })));
  }
}

export const UNKNOWN_FIELD = 'unknown field; check its spelling, or remove it';
export const WORKER_SPEC = new Field('Worker', 'spec');
export const PROVIDER_STATUS = new Field('Worker', 'status.providerStatus');
export const PROFILE = new Field('Cluster', 'spec.cloudProfile.spec');
export const SHOOT = new Field('Cluster', 'spec.shoot');

/** Like `map`, but goes on after a failure, so that one run reports the problems of every item. */
export function mapAll<T, R>(items: T[], plan: (item: T, index: number) => R): R[] {
  const problems = new Map<string, Problem>();
  const results = items.flatMap((item, index) => {
    try {
      return [plan(item, index)];
    } catch (error) {
      if (!(error instanceof PlanError)) throw error;
      for (const problem of error.problems) problems.set(JSON.stringify(problem), problem);
      return [];
    }
  });
  if (problems.size > 0) throw new PlanError([...problems.values()]);
  return results;
}
