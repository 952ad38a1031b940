// The Review view: finding rows, correcting them, and confirming many at once.

import { formatCount, formatNumber } from "../formatting.js";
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
import { createReviewGrid } from "./review_grid.js";
import { createReviewTable } from "./review_table.js";

/** @import { Correction } from "../state/correction.js" */
/** @import { ReviewState } from "../state/review.js" */

/**
 * One way to show the page's rows: as a table, or as a grid of pictures.
 * @typedef {object} Layout
 * @property {HTMLElement} element
 * @property {() => void} draw Brings the rows and their ticks up to date.
 * @property {(row: number) => void} focusRow Gives a row the focus, if it is on the page.
 */

/**
 * What the view hands to its layout.
 * @typedef {object} LayoutContext
 * @property {HTMLInputElement} selectAll The checkbox for the whole page, for the layout to place.
 * @property {HTMLElement} pinnedBar The buttons that stay above the rows as those scroll.
 * @property {AbortSignal} signal Aborts when the user leaves the view.
 */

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
  const selectAll = h("input", { type: "checkbox", "aria-label": "Select all rows on this page" });
  selectAll.onchange = (event) => {
    const rows = state.rows.map(({ row }) => row);
    state.setTicked(rows, selectAll.checked, event.timeStamp);
  };
  const pinnedBar = h("div.actions.pinned", {}, bulkActions, pager);
  const createLayout = job.status.hasImages ? createReviewGrid : createReviewTable;
  const layout = createLayout(state, { selectAll, pinnedBar, signal });
  const noRowsPanel = h("div");
  /** @type {Correction | null} */
  let drawnCorrection = null;

  /** Bring the filters, the buttons and the rows up to date, and open any new correction. */
  function draw() {
    const { correction } = state;
    const isBusy = listing.isLoading || state.rowsBeingSaved.size > 0;
    view.ariaBusy = isBusy ? "true" : null;
    filterBar.draw();
    updateChildren(bulkActions, createBulkActions(state));
    updateChildren(pager, createPager(state));
    drawRows();
    if (correction && correction !== drawnCorrection) {
      drawnCorrection = correction;
      openCorrectionDialog(view, correction, signal, () => layout.focusRow(correction.row));
    }
  }

  /** Draw the page's rows with their ticks or, if there are none, say why. */
  function drawRows() {
    const { rows, ticks } = state;
    layout.element.hidden = rows.length === 0;
    layout.draw();
    const hasTicks = rows.some(({ row }) => ticks.has(row));
    const canTickMore = rows.some(
      (listedRow) => !ticks.has(listedRow.row) && state.canTick(listedRow),
    );
    selectAll.checked = hasTicks && !canTickMore;
    selectAll.indeterminate = hasTicks && canTickMore;
    noRowsPanel.hidden = rows.length > 0;
    const placeholder = listing.page
      ? createEmptyState("No row matches", listing.emptyMessage)
      : createLoadingState("Finding rows");
    updateChildren(noRowsPanel, placeholder);
  }

  const heading = h("h1.unseen", {}, "Review");
  setChildren(view, heading, filterBar.element, pinnedBar, layout.element, noRowsPanel);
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
