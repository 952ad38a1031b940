// What a finished job has proved about its file's accuracy, and any warnings about its model.

import { describeCorrectness, formatCount, formatProbability } from "../formatting.js";
import { h } from "./dom.js";

/** @import { Status } from "#types" */

/**
 * Create a paragraph for each of the server's warnings about the model.
 * @param {Status} status
 */
export function createWarnings({ standing }) {
  return standing.warnings.map((text) => h("p.warning", {}, text));
}

/**
 * Create the statement of what has been proved, after any warnings and before any estimate.
 * @param {Status} status
 */
export function createGuarantee(status) {
  return [
    createWarnings(status),
    h("blockquote.promise", {}, status.standing.promise),
    createPredictedRowsEstimate(status),
  ];
}

/**
 * Create a paragraph with the estimated accuracy of the predicted rows, or null if there is none.
 * @param {Status} status
 */
function createPredictedRowsEstimate({ standing, predicted, tolerance }) {
  const { predictedEstimate } = standing;
  if (predictedEstimate === null) return null;
  const rows = formatCount(predicted, "predicted row");
  const accuracy = `${formatProbability(predictedEstimate)} ${describeCorrectness(tolerance)}`;
  return h("p.quiet", {}, `Our estimate for the ${rows} alone is ${accuracy}.`);
}
