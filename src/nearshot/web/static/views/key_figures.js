// The three large figures of the Progress view.

import {
  countFound,
  describeCorrectness,
  formatCount,
  formatGoal,
  formatNumber,
  formatProbability,
  roundForecast,
} from "../formatting.js";
import { h } from "./dom.js";

/** @import { ProgressReport, Status } from "#types" */

/**
 * Create the row of three cards: the labels so far, those left, and the accuracy or the finds.
 * @param {Status} status
 * @param {ProgressReport} progress
 */
export function createKeyFigures(status, progress) {
  if (status.sought !== null) return h("dl.figures", {}, createSearchFigures(status, progress));
  return h(
    "dl.figures",
    {},
    createLabelCountFigure(status, progress),
    createLabelsLeftFigure(status),
    createAccuracyFigure(status),
  );
}

/**
 * Create a search's cards: the rows read, the rows found, and those that are still to read.
 * @param {Status} status
 * @param {ProgressReport} progress
 */
function createSearchFigures(status, { skipped }) {
  const { labelled, predicted, standing, goal } = status;
  let readCaption = `${formatNumber(predicted)} not read`;
  if (skipped > 0) readCaption += `, of which ${formatNumber(skipped)} skipped count as missed`;
  const leftCaption =
    standing.stage === "finished"
      ? "No more rows are offered"
      : `For a recall of ${formatGoal(goal)}, if none of them is a find`;
  return [
    createFigure("Rows read", formatNumber(labelled), readCaption),
    createFigure("Rows found", formatNumber(countFound(status)), `Labelled “${status.sought}”`),
    createFigure("Rows left", formatNumber(standing.labelsLeft ?? 0), leftCaption),
  ];
}

/**
 * Create the card that counts the labels so far, and mentions the skipped and the blank rows.
 * @param {Status} status
 * @param {ProgressReport} progress
 */
function createLabelCountFigure({ labelled }, { skipped, blank }) {
  let caption = "None skipped";
  if (skipped > 0) caption = `${formatNumber(skipped)} skipped, which the promise counts as wrong`;
  if (blank > 0) caption += `; ${formatCount(blank, "blank row")} left out`;
  return createFigure("Labels so far", formatNumber(labelled), caption);
}

/**
 * Create the card that forecasts how many more labels the goal needs.
 * @param {Status} status
 */
function createLabelsLeftFigure({ standing, predicted, goal }) {
  const title = "Labels left";
  const { labelsLeft } = standing;
  if (labelsLeft === null) return createUnknownFigure(title);
  const forecast = formatNumber(roundForecast(labelsLeft, predicted));
  const captionStart = labelsLeft === 0 ? "No more rows are offered for" : "A forecast, for";
  return createFigure(title, forecast, `${captionStart} a goal of ${formatGoal(goal)}`);
}

/**
 * Create the card with the estimated accuracy of the whole file, and of its predicted rows alone.
 * @param {Status} status
 */
function createAccuracyFigure({ standing, tolerance }) {
  const title = "Estimated accuracy";
  const { estimate, predictedEstimate } = standing;
  if (estimate === null) return createUnknownFigure(title);
  let caption = `The share of the file that is ${describeCorrectness(tolerance)}`;
  if (predictedEstimate !== null) {
    caption += `. For the predicted rows alone, ${formatProbability(predictedEstimate)}`;
  }
  return createFigure(title, estimate === 1 ? "100%" : formatProbability(estimate), caption);
}

/**
 * Create the card for a figure that cannot be estimated yet.
 * @param {string} title
 */
function createUnknownFigure(title) {
  return createFigure(title, "–", "It is too early to say");
}

/**
 * Create a card that shows one figure in large type, with a title above and a caption below.
 * @param {string} title
 * @param {string} figure
 * @param {string} caption
 */
function createFigure(title, figure, caption) {
  const body = h("dd", {}, h("strong", {}, figure), h("span.quiet", {}, caption));
  return h("div.card", {}, h("dt", {}, title), body);
}
