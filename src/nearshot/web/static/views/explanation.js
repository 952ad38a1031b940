// The panel that explains a prediction.

import { formatValue } from "../formatting.js";
import { createBar, h } from "./dom.js";
import { createRowExcerpt } from "./row.js";

/** @import { ShownReason, Row, Why } from "#types" */

/**
 * Create the explanation of a prediction: what counted most, and the most similar labelled rows.
 * @param {Why | null} explanation Null while it is being fetched.
 * @param {{ isNumber: boolean }} options Whether the prediction is a number.
 */
export function createExplanation(explanation, { isNumber }) {
  if (!explanation) return h("p.quiet", {}, "Working it out…");
  const { reasons, examples } = explanation;
  return [
    reasons.length > 0 && [h("h3", {}, "What counted most"), createReasonList(reasons, isNumber)],
    h("h3", {}, "Your most similar labels"),
    createExampleList(examples),
  ];
}

/**
 * Create the list of what counted most, each with its direction and a bar for its relative weight.
 * @param {ShownReason[]} reasons
 * @param {boolean} isNumber Whether the prediction is a number, which a reason raises or lowers.
 */
function createReasonList(reasons, isNumber) {
  const positiveText = isNumber ? "raises it" : "";
  const negativeText = isNumber ? "lowers it" : "against";
  const largestWeight = Math.max(...reasons.map(({ weight }) => Math.abs(weight)));
  const items = reasons.map(({ name, weight }) =>
    h(
      "li",
      {},
      h("bdi", {}, name),
      h("span.quiet", {}, weight < 0 ? negativeText : positiveText),
      createBar(0, Math.abs(weight) / largestWeight),
    ),
  );
  return h("ul.reasons", {}, items);
}

/**
 * Create the list of similar rows with their labels, or a paragraph that says there are none.
 * @param {Row[]} examples
 */
function createExampleList(examples) {
  if (examples.length === 0) {
    return h("p.quiet", {}, "None yet. The guess rests on the classes' names.");
  }
  const items = examples.map((row) => {
    const labelTag = row.value !== null && h("bdi.tag", {}, formatValue(row.value));
    return h("li", {}, createRowExcerpt(row), labelTag);
  });
  return h("ul.examples", {}, items);
}
