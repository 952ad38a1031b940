// The Review view: finding rows, correcting them, and confirming many at once.

import { formatCount, formatNumber, formatProbability, formatValue } from "../formatting.js";
import { getShownValue, getSuggestion } from "../state/review.js";
import { openCorrectionDialog } from "./correction.js";
import {
  createButton,
  createEmptyState,
  createLoadingState,
  findElement,
  h,
  setChildren,
  updateChildren,
} from "./dom.js";
import { createFilterBar } from "./filters.js";
import { createRowExcerpt } from "./row.js";

/** @import { ListedRow } from "#types" */
/** @import { Correction } from "../state/correction.js" */
/** @import { ReviewState } from "../state/review.js" */

/**
 * Build the Review view inside `view`, and keep it up to date until `signal` aborts.
 * @param {HTMLElement} view
 * @param {ReviewState} state
 * @param {AbortSignal} signal
 */
export function mountReviewView(view, state, signal) {
  const { listing, job } = state;
  const filterBar = createFilterBar(listing, job);
  const bulkActions = h("div.actions");
  const pager = h("div.actions.pages");
  const selectAll = h("input", { type: "checkbox", "aria-label": "Select every row on this page" });
  selectAll.onchange = (event) => {
    const rows = state.rows.map(({ row }) => row);
    state.setTicked(rows, selectAll.checked, event.timeStamp);
  };
  const headerRow = h(
    "tr",
    {},
    h("th.tick", {}, selectAll),
    h("th.figure", {}, "Row"),
    h("th", {}, "Content"),
    h("th", {}, job.status.target),
    h("th", {}, "Source"),
  );
  const tableBody = h("tbody");
  const table = h("table.card", {}, h("thead", {}, headerRow), tableBody);
  const noRowsPanel = h("div");
  /** @type {Correction | null} */
  let drawnCorrection = null;

  /** Bring the filters, the buttons and the table up to date, and open any new correction. */
  function draw() {
    const { correction } = state;
    const isBusy = listing.isLoading || state.rowsBeingSaved.size > 0;
    view.ariaBusy = isBusy ? "true" : null;
    filterBar.draw();
    updateChildren(bulkActions, createBulkActions(state));
    updateChildren(pager, createPager(state));
    drawTable();
    if (correction && correction !== drawnCorrection) {
      drawnCorrection = correction;
      openCorrectionDialog(view, correction, signal);
    }
  }

  /** Draw the page's rows with their ticks or, if there are none, say why. */
  function drawTable() {
    const { rows, ticks } = state;
    const tableRows = rows.map((listedRow) => createTableRow(state, listedRow));
    updateChildren(tableBody, tableRows);
    // Whether a box is checked is no attribute, so `updateChildren` would not see it change.
    for (const [index, checkbox] of tableBody.querySelectorAll("input").entries()) {
      checkbox.checked = ticks.has(rows[index].row);
    }
    const tickableRows = rows.filter((listedRow) => getShownValue(listedRow) !== null);
    selectAll.checked = tickableRows.length > 0 && tickableRows.every(({ row }) => ticks.has(row));
    table.hidden = rows.length === 0;
    noRowsPanel.hidden = rows.length > 0;
    const placeholder = listing.page
      ? createEmptyState("No row matches", listing.emptyMessage)
      : createLoadingState("Finding rows");
    updateChildren(noRowsPanel, placeholder);
  }

  const pinnedBar = h("div.actions.pinned", {}, bulkActions, pager);
  setChildren(view, h("h1.unseen", {}, "Review"), filterBar.element, pinnedBar, table, noRowsPanel);
  state.subscribe(draw, signal);
  listing.activate(signal);
}

/**
 * Create the buttons that act on the ticked rows, and the one that undoes the last save.
 * @param {ReviewState} state
 */
function createBulkActions(state) {
  // A button may outlive this draw, so each listener reads the ticks from the state when it runs.
  const nonSuspectCount = state.tickedNonSuspects.length;
  const suspectCount = state.tickedSuspects.length;
  const undoCount = state.undoEdits.length;
  const confirmButton = createButton(
    nonSuspectCount > 0 ? `Confirm ${formatCount(nonSuspectCount, "row")}` : "Confirm selected",
    (time) => state.confirm(state.tickedNonSuspects, time),
    { class: "primary", disabled: nonSuspectCount === 0, "data-id": "confirm" },
  );
  const acceptButton = createButton(
    `Accept ${formatCount(suspectCount, "suggestion")}`,
    (time) => state.acceptSuggestions(state.tickedSuspects, time),
    { class: "primary" },
  );
  const keepButton = createButton(`Keep ${formatCount(suspectCount, "doubtful label")}`, (time) =>
    state.confirm(state.tickedSuspects, time),
  );
  const clearButton = createButton("Clear the ticks", () => state.clearTicks(), { class: "plain" });
  const undoButton = createButton(
    `Undo ${formatCount(undoCount, "change")}`,
    (time) => state.undo(time),
    { disabled: state.rowsBeingSaved.size > 0 },
  );
  return [
    (nonSuspectCount > 0 || suspectCount === 0) && confirmButton,
    suspectCount > 0 && [acceptButton, keepButton],
    state.ticks.size > 0 && clearButton,
    undoCount > 0 && undoButton,
  ];
}

/**
 * Create the buttons that turn and refresh the page, and the text that says which rows it holds.
 * @param {ReviewState} state
 */
function createPager({ listing, rows, ticks }) {
  const pageRows = new Set(rows.map(({ row }) => row));
  const offPageTickCount = [...ticks.keys()].filter((row) => !pageRows.has(row)).length;
  const offPageText = `${formatCount(offPageTickCount, "ticked row")} not on this page`;
  const first = formatNumber(listing.offset + 1);
  const last = formatNumber(listing.offset + rows.length);
  const rangeText = `${first} to ${last} of ${formatNumber(listing.total)}`;

  /**
   * Create a button that scrolls to the top, and turns to the next or the previous page.
   * @param {string} text
   * @param {1 | -1} step 1 goes to the next page, and -1 to the previous.
   * @param {{ disabled: boolean }} options
   */
  function createTurnButton(text, step, { disabled }) {
    return createButton(
      text,
      () => {
        findElement("main").scrollTop = 0;
        listing.turnPage(step);
      },
      { disabled, "data-id": text },
    );
  }

  return [
    listing.isStale &&
      createButton("Show the latest guesses", () => listing.refresh(), { class: "plain" }),
    offPageTickCount > 0 && h("span.doubt", {}, offPageText),
    h("span.quiet", { role: "status" }, rows.length > 0 ? rangeText : "No rows"),
    createTurnButton("Previous", -1, { disabled: !listing.hasPrevious }),
    createTurnButton("Next", 1, { disabled: !listing.hasNext }),
  ];
}

/**
 * Create one row of the table: a checkbox, its number, an excerpt, its value and its source.
 * @param {ReviewState} state
 * @param {ListedRow} listedRow
 */
function createTableRow(state, listedRow) {
  const { row } = listedRow;
  const value = getShownValue(listedRow);
  const isLabelled = listedRow.value !== null;
  const checkbox = h("input", {
    type: "checkbox",
    "aria-label": `Select row ${row + 1}`,
    "data-id": `tick ${row}`,
    disabled: value === null || state.rowsBeingSaved.has(row),
  });
  checkbox.onchange = (event) => state.setTicked([row], checkbox.checked, event.timeStamp);
  const valueButton = createButton(
    h("bdi", {}, value === null ? "Add a label" : formatValue(value)),
    (time) => state.openCorrection(row, time),
    {
      class: isLabelled ? "value" : "value guessed",
      title: `Change row ${row + 1}`,
      "data-id": `change ${row}`,
    },
  );
  const source = isLabelled
    ? createLabelledSource(state, listedRow)
    : createUnlabelledSource(listedRow);
  return h(
    "tr",
    { "data-row": row },
    h("td.tick", {}, checkbox),
    h("td.figure.quiet", {}, formatNumber(row + 1)),
    h("td.content", {}, createRowExcerpt(listedRow)),
    h("td", {}, valueButton),
    h("td.origin", {}, source),
  );
}

/**
 * Create a labelled row's Source cell, with a button for the suggestion if its label looks wrong.
 * @param {ReviewState} state
 * @param {ListedRow} listedRow
 */
function createLabelledSource(state, listedRow) {
  const suggestion = getSuggestion(listedRow);
  if (suggestion === null) return "Labelled";

  /**
   * Save the row with its suggestion. It is looked up afresh, as the button may outlive this draw.
   * @param {number} time When the button was pressed.
   */
  function acceptSuggestion(time) {
    const matchingRows = state.rows.filter(({ row }) => row === listedRow.row);
    state.acceptSuggestions(matchingRows, time);
  }

  const content = h("span", {}, "Change to ", h("bdi", {}, formatValue(suggestion)));
  return ["Labelled", createButton(content, acceptSuggestion, { class: "doubt" })];
}

/**
 * Create an unlabelled row's Source cell: its status, and its prediction's confidence or interval.
 * @param {ListedRow} listedRow
 */
function createUnlabelledSource({ action, guess: prediction, accepted }) {
  const isSkipped = action === "skip";
  if (!prediction) return h("span.quiet", {}, isSkipped ? "Skipped" : "No guess");
  let source = "Predicted";
  if (accepted) source = "Accepted";
  else if (isSkipped) source = "Skipped";
  const { confidence, lower, upper } = prediction;
  const certainty =
    confidence === null
      ? `${formatValue(lower ?? 0)} to ${formatValue(upper ?? 0)}`
      : formatProbability(confidence);
  return h("span.quiet", {}, `${source} · ${certainty}`);
}
