// Numbers and values as people read them.

export const number = (value) => value.toLocaleString("en");

export const count = (n, noun, plural = `${noun}s`) => `${number(n)} ${n === 1 ? noun : plural}`;

export const percent = (share) => `${Math.round(100 * share)}%`;

/** A guess is never certain, however it rounds. */
export const chance = (share) => percent(Math.min(share, 0.99));

/** The ends are rounded outwards, as a promise must be. */
export const range = (lower, upper) =>
  `${Math.floor(100 * lower + 1e-9)} to ${Math.ceil(100 * upper - 1e-9)}%`;

export const rounded = (value) => value.toLocaleString("en", { maximumSignificantDigits: 4 });

export function spell(value) {
  if (Array.isArray(value)) return value.join(", ") || "none";
  return String(value);
}

export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
