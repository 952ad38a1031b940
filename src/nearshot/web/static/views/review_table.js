// The Review view's rows as a table, for texts and for the rows of a table.

import { formatNumber } from "../formatting.js";
import { h, updateChildren } from "./dom.js";
import { createSuggestionButton, createValueButton, describeSource } from "./review_value.js";
import { createRowExcerpt } from "./row.js";

/** @import { ListedRow } from "#types" */
/** @import { ReviewState } from "../state/review.js" */
/** @import { Layout, LayoutContext } from "./review.js" */

/**
 * Create the table, which has a line for each row of the page.
 * @param {ReviewState} state
 * @param {LayoutContext} context
 * @returns {Layout}
 */
export function createReviewTable(state, { selectAll }) {
  const headerRow = h(
    "tr",
    {},
    h("th.tick", {}, selectAll),
    h("th.figure", {}, "Row"),
    h("th", {}, "Content"),
    h("th", {}, state.job.status.target),
    h("th", {}, "Source"),
  );
  const tableBody = h("tbody");

  /** Draw the page's rows with their ticks. */
  function draw() {
    const { rows, ticks } = state;
    const tableRows = rows.map((listedRow) => createTableRow(state, listedRow));
    updateChildren(tableBody, tableRows);
    // Whether a box is checked is no attribute, so `updateChildren` would not see it change.
    for (const [index, checkbox] of tableBody.querySelectorAll("input").entries()) {
      checkbox.checked = ticks.has(rows[index].row);
    }
  }

  /**
   * Give the focus to the button that shows a row's value, if the row is on the page.
   * @param {number} row
   */
  function focusRow(row) {
    const button = tableBody.querySelector(`[data-row="${row}"] .value`);
    if (button instanceof HTMLElement) button.focus({ preventScroll: true });
  }

  return { element: h("table.card", {}, h("thead", {}, headerRow), tableBody), draw, focusRow };
}

/**
 * Create one row of the table: a checkbox, its number, an excerpt, its value and its source.
 * @param {ReviewState} state
 * @param {ListedRow} listedRow
 */
function createTableRow(state, listedRow) {
  const { row } = listedRow;
  const checkbox = h("input", {
    type: "checkbox",
    "aria-label": `Select row ${row + 1}`,
    "data-id": `tick ${row}`,
    disabled: !state.canTick(listedRow),
  });
  checkbox.onchange = (event) => state.setTicked([row], checkbox.checked, event.timeStamp);
  const source = h(listedRow.value === null ? "span.quiet" : "span", {}, describeSource(listedRow));
  return h(
    "tr",
    { "data-row": row },
    h("td.tick", {}, checkbox),
    h("td.figure.quiet", {}, formatNumber(row + 1)),
    h("td.content", {}, createRowExcerpt(listedRow)),
    h("td", {}, createValueButton(state, listedRow)),
    h("td.origin", {}, source, createSuggestionButton(state, listedRow)),
  );
}
