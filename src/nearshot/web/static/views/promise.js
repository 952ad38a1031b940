// Drawing what a job has proved, with any warning about the model ahead of it.

import { chance, count, right } from "../formatting.js";
import { h } from "./dom.js";

/** @import { Status } from "#types" */

/** @param {Status} status */
export const warningsOf = ({ standing }) =>
  standing.warnings.map((text) => h("p.warning", {}, text));

/** @param {Status} status */
export function promiseOf(status) {
  const { standing, predicted, tolerance } = status;
  const { promise, predictedEstimate } = standing;
  const alone =
    predictedEstimate !== null &&
    `Our estimate for the ${count(predicted, "predicted row")} alone is ` +
      `${chance(predictedEstimate)} ${right(tolerance)}.`;
  return [
    warningsOf(status),
    h("blockquote.promise", {}, promise),
    alone && h("p.quiet", {}, alone),
  ];
}
