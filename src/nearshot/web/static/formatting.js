// Formatting of numbers, labels and row numbers as English text.

/** @import { Standing, Status, Value } from "#types" */

const NUMBER_FORMAT = new Intl.NumberFormat("en", { maximumSignificantDigits: 15 });
const MAX_SHOWN_PROBABILITY = 0.99;
const MAX_LISTED_ROWS = 10;
/** Keeps floating-point error, as in 100 * 0.29, from moving an interval's end by a whole point. */
const ROUNDING_SLACK = 1e-9;

/**
 * Format a number with thousands separators, as in "1,204.5".
 * @param {number} number
 */
export function formatNumber(number) {
  return NUMBER_FORMAT.format(number);
}

/**
 * Format a count with its noun in the singular or the plural, as in "1 row" or "3 rows".
 * @param {number} count
 * @param {string} noun
 * @param {string} plural
 */
export function formatCount(count, noun, plural = `${noun}s`) {
  return `${formatNumber(count)} ${count === 1 ? noun : plural}`;
}

/**
 * Format a share from 0 to 1 as a whole percentage, as in "87%".
 * @param {number} share
 */
export function formatPercent(share) {
  return `${Math.round(100 * share)}%`;
}

/**
 * Format a probability as a whole percentage of at most 99, so that it never looks certain.
 * @param {number} probability
 */
export function formatProbability(probability) {
  return formatPercent(Math.min(probability, MAX_SHOWN_PROBABILITY));
}

/**
 * Format an interval of shares in whole percentages, as in "12 to 19%".
 *
 * The ends are rounded outwards, so that the text never claims more than the interval does.
 * @param {number[]} interval The lower and the upper end.
 */
export function formatInterval([lower, upper]) {
  const lowerPercent = Math.floor(100 * lower + ROUNDING_SLACK);
  const upperPercent = Math.ceil(100 * upper - ROUNDING_SLACK);
  return `${lowerPercent} to ${upperPercent}%`;
}

/**
 * Format an accuracy goal as a percentage that keeps its decimals, as in "99.5%".
 * @param {number} goal
 */
export function formatGoal(goal) {
  const percent = Number((100 * goal).toFixed(4));
  return `${formatNumber(percent)}%`;
}

/**
 * Round a forecast of the labels still needed to about two digits, which is all that it is good to.
 * @param {number} labelCount
 * @param {number} unlabelledCount The number of unlabelled rows, which the result never exceeds.
 */
export function roundForecast(labelCount, unlabelledCount) {
  const step = chooseRoundingStep(labelCount);
  return Math.min(step * Math.round(labelCount / step), unlabelledCount);
}

/**
 * Return the step to whose multiples a forecast of `labelCount` labels is rounded.
 * @param {number} labelCount
 */
function chooseRoundingStep(labelCount) {
  if (labelCount < 20) return 1;
  if (labelCount < 100) return 5;
  if (labelCount < 1000) return 10;
  return 100;
}

/**
 * Return the name shown for a job's stage, which says so if the job ended short of its goal.
 * @param {Standing} standing
 */
export function formatStage({ stage, isProved }) {
  if (stage === "finished") return isProved ? "Finished" : "Finished, short of your goal";
  return { teaching: "Teaching", checking: "Checking", searching: "Searching" }[stage];
}

/**
 * Return the words for a correct prediction: "right", or "right to within 5" for a number.
 * @param {number | null} tolerance The error that is allowed, or null if the target is no number.
 */
export function describeCorrectness(tolerance) {
  return tolerance === null ? "right" : `right to within ${formatNumber(tolerance)}`;
}

/**
 * Format a label or a prediction. Several labels are joined by commas, and no labels is "none".
 * @param {Value} value
 */
export function formatValue(value) {
  if (Array.isArray(value)) return value.join(", ") || "none";
  return typeof value === "number" ? formatNumber(value) : value;
}

/**
 * Format row indices as a list that counts from 1, as in "Rows 3 and 1,204".
 *
 * A long list is cut short, and ends as in "and 5 more".
 * @param {number[]} rows
 */
export function formatRowList(rows) {
  const items = rows.slice(0, MAX_LISTED_ROWS).map((row) => formatNumber(row + 1));
  const omittedCount = rows.length - items.length;
  if (omittedCount > 0) items.push(`${formatNumber(omittedCount)} more`);
  const noun = rows.length === 1 ? "Row" : "Rows";
  return `${noun} ${new Intl.ListFormat("en").format(items)}`;
}

/**
 * List the positions on a rating scale at which a new level could be inserted.
 * @param {string[]} levels The present levels, lowest first.
 * @returns {{ after: string, text: string }[]} For each position, the level just below it ("" if
 *   there is none), and a description for the user.
 */
export function listLevelPositions(levels) {
  return ["", ...levels].map((after, index) => {
    const before = levels[index];
    if (!after) return { after, text: `Lowest, below “${before}”` };
    if (!before) return { after, text: `Highest, above “${after}”` };
    return { after, text: `Between “${after}” and “${before}”` };
  });
}

/**
 * Return how many rows a search has found: those that are labelled with the sought class.
 * @param {Status} status
 */
export function countFound({ classes, sought }) {
  return classes.find(({ name }) => name === sought)?.count ?? 0;
}
