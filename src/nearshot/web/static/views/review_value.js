// A row's value and its source, as both the table and the grid of the Review view show them.

import { formatProbability, formatValue } from "../formatting.js";
import { getShownValue, getSuggestion } from "../state/review.js";
import { createButton, h } from "./dom.js";

/** @import { ListedRow } from "#types" */
/** @import { ReviewState } from "../state/review.js" */

/**
 * Create the button that shows a row's label or prediction, and opens the row for correction.
 * @param {ReviewState} state
 * @param {ListedRow} listedRow
 */
export function createValueButton(state, listedRow) {
  const { row } = listedRow;
  const value = getShownValue(listedRow);
  return createButton(
    h("bdi", {}, value === null ? "Add a label" : formatValue(value)),
    (time) => state.openCorrection(row, time),
    {
      class: listedRow.value === null ? "value guessed" : "value",
      title: `Change row ${row + 1}`,
      "data-id": `change ${row}`,
    },
  );
}

/**
 * Create the button that accepts the suggestion for a label that looks wrong, or else null.
 * @param {ReviewState} state
 * @param {ListedRow} listedRow
 */
export function createSuggestionButton(state, listedRow) {
  const suggestion = getSuggestion(listedRow);
  if (suggestion === null) return null;

  /**
   * Save the row with its suggestion. It is looked up afresh, as the button may outlive this draw.
   * @param {number} time When the button was pressed.
   */
  function acceptSuggestion(time) {
    const matchingRows = state.rows.filter(({ row }) => row === listedRow.row);
    state.acceptSuggestions(matchingRows, time);
  }

  const content = h("span", {}, "Change to ", h("bdi", {}, formatValue(suggestion)));
  return createButton(content, acceptSuggestion, { class: "doubt" });
}

/**
 * Return where a row's value comes from, with a prediction's confidence or interval.
 * @param {ListedRow} listedRow
 */
export function describeSource({ value, action, guess: prediction, accepted }) {
  if (value !== null) return "Labelled";
  const isSkipped = action === "skip";
  if (!prediction) return isSkipped ? "Skipped" : "No guess";
  let source = "Predicted";
  if (accepted) source = "Accepted";
  else if (isSkipped) source = "Skipped";
  const { confidence, lower, upper } = prediction;
  const certainty =
    confidence === null
      ? `${formatValue(lower ?? 0)} to ${formatValue(upper ?? 0)}`
      : formatProbability(confidence);
  return `${source} · ${certainty}`;
}
