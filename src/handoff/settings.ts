// An agent's settings, as JSON or TOML has them, and how one layer is laid over another.

export type Settings = Record<string, unknown>;

export const isSettings = (value: unknown): value is Settings =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);

export const isSame = (one: unknown, other: unknown): boolean => JSON.stringify(one) === JSON.stringify(other);

const own = (settings: Settings, key: string): unknown => (Object.hasOwn(settings, key) ? settings[key] : undefined);

type Choice = (lower: unknown, upper: unknown, key: string) => unknown;

/** Tables are merged. Of two other values for one key, `choose` makes one. */
function merged(under: Settings, over: Settings, choose: Choice): Settings {
  const entries = Object.entries(over).map(([key, upper]) => {
    const lower = own(under, key);
    return [key, isSettings(lower) && isSettings(upper) ? merged(lower, upper, choose) : choose(lower, upper, key)];
  });
  return { ...under, ...Object.fromEntries(entries) };
}

const joined = (first: unknown[], second: unknown[]): unknown[] => [
  ...first,
  ...second.filter((item) => !first.some((other) => isSame(item, other))),
];

/** Two command lines, joined, would be neither. */
const COMMAND_LINES = ["command", "args", "notify"];

/** `over` wins, and other lists than command lines are joined. */
export const withOverrides = (under: Settings, over: Settings): Settings =>
  merged(under, over, (lower, upper, key) =>
    Array.isArray(lower) && Array.isArray(upper) && !COMMAND_LINES.includes(key) ? joined(lower, upper) : upper,
  );

/** Fills in only what `current` lacks. Lists are joined. */
export const withDefaults = (current: Settings, defaults: Settings): Settings =>
  merged(current, defaults, (value, fallback) =>
    Array.isArray(value) && Array.isArray(fallback) ? joined(value, fallback) : (value ?? fallback),
  );

/** Takes out what an earlier launch laid over these, so that a setting which the user has removed goes too. */
export function withoutGiven(current: Settings, given: Settings): Settings {
  const entries = Object.entries(current).flatMap(([key, value]) => {
    const old = own(given, key);
    if (old !== undefined && isSame(value, old)) return [];
    if (Array.isArray(value) && Array.isArray(old))
      return [[key, value.filter((item) => !old.some((other) => isSame(item, other)))]];
    return [[key, isSettings(value) && isSettings(old) ? withoutGiven(value, old) : value]];
  });
  return Object.fromEntries(entries);
}
