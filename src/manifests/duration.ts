const MILLISECONDS: Record<string, number> = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

/** A duration as Go writes it, such as `1h30m`, or with days. The caller has checked its form. */
export function durationMs(value: string): number {
  const parts = [...value.matchAll(/([\d.]+)(ms|d|h|m|s)/g)];
  return parts.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (MILLISECONDS[unit] ?? 0), 0);
}

export const durationSeconds = (value: string): number => durationMs(value) / 1000;
