// Numbers and values as people read them.

/** @import { Standing, Value } from "#types" */

export const number = new Intl.NumberFormat("en", { maximumSignificantDigits: 15 }).format;

/**
 * @param {number} n
 * @param {string} noun
 */
export const count = (n, noun, plural = `${noun}s`) => `${number(n)} ${n === 1 ? noun : plural}`;

/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;

/**
 * Write a guess's chance, which is never certain, however it rounds.
 * @param {number} share
 */
export const chance = (share) => percent(Math.min(share, 0.99));

/**
 * Write an interval with its ends rounded outwards, as those of a promise must be.
 * @param {number[]} ends
 */
export const range = ([lower, upper]) =>
  `${Math.floor(100 * lower + 1e-9)} to ${Math.ceil(100 * upper - 1e-9)}%`;

/**
 * Write a goal with all its digits.
 * @param {number} goal
 */
export const exactly = (goal) => `${number(Number((100 * goal).toFixed(4)))}%`;

/**
 * Write a forecast of labels, which is good to about two digits.
 * @param {number} labels
 * @param {number} unlabelled Rounding never takes it past these rows.
 */
export function roughly(labels, unlabelled) {
  const step = labels < 20 ? 1 : labels < 100 ? 5 : labels < 1000 ? 10 : 100;
  return Math.min(step * Math.round(labels / step), unlabelled);
}

/**
 * Name where a job stands.
 * @param {Standing} standing
 */
export function stageName({ stage, isProved }) {
  if (stage === "finished") return isProved ? "Finished" : "Finished, short of your goal";
  return stage === "teaching" ? "Teaching" : "Checking";
}

/**
 * Write "right", with the tolerance if an answer is a number.
 * @param {number | null} tolerance
 */
export const right = (tolerance) =>
  tolerance === null ? "right" : `right to within ${number(tolerance)}`;

/** @param {Value} value */
export function spell(value) {
  if (Array.isArray(value)) return value.join(", ") || "none";
  return typeof value === "number" ? number(value) : value;
}

/**
 * Name some rows as people count them, as in "Rows 3 and 1,204".
 * @param {number[]} rows
 */
export function rowNames(rows) {
  const names = rows.slice(0, 10).map((row) => number(row + 1));
  if (rows.length > names.length) names.push(`${number(rows.length - names.length)} more`);
  return `${rows.length === 1 ? "Row" : "Rows"} ${new Intl.ListFormat("en").format(names)}`;
}

/**
 * Name the places that a new level could take. Each follows a level, or "" if it is the lowest.
 * @param {string[]} levels
 * @returns {{ after: string, words: string }[]}
 */
export function places(levels) {
  return ["", ...levels].map((after, place) => {
    const above = levels[place];
    if (!after) return { after, words: `Lowest, below “${above}”` };
    const words = above ? `Between “${after}” and “${above}”` : `Highest, above “${after}”`;
    return { after, words };
  });
}
