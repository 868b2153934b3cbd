import type { Status } from '../../operations/kinds/kind.ts';

export interface Column<S extends Status> {
  title: string;
  /** Shown only by `-o wide`. */
  wide?: boolean;
  value(status: S): string | number | null | undefined;
}

/** A part of `describe`: a table, whose first row is its heading, or a value to show as YAML. */
export type Section = { title: string } & ({ table: string[][] } | { value: unknown });

/** How the command line shows one kind, given its status and its workflow's record. */
export interface Layout<S extends Status = Status, R = unknown> {
  /** Those between NAME and AGE. */
  columns: Column<S>[];
  /** A few words for a line of progress. */
  brief(status: S): string;
  /** What `describe` shows below the status. */
  sections(record: R): Section[];
}
