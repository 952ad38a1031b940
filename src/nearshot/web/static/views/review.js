// Drawing the Review view: finding rows, correcting them, and confirming many at once.

import { shownValue, suggestionFor } from "../state/review.js";
import { chance, count, number, spell } from "../formatting.js";
import { correctionView } from "./correction.js";
import { button, emptyState, find, h, loading, show, update } from "./dom.js";
import { filtersView } from "./filters.js";
import { excerpt } from "./row.js";

/** @import { ListedRow } from "#types" */
/** @import { Correction } from "../state/correction.js" */
/** @import { ReviewState } from "../state/review.js" */

/**
 * @param {HTMLElement} view
 * @param {ReviewState} state
 * @param {AbortSignal} signal
 */
export function reviewView(view, state, signal) {
  const { listing, job } = state;
  const filters = filtersView(listing, job);
  const tools = h("div.actions");
  const pages = h("div.actions.pages");
  const all = h("input", { type: "checkbox", "aria-label": "Select every row on this page" });
  all.onchange = (event) =>
    state.tick(
      state.rows.map(({ row }) => row),
      all.checked,
      event.timeStamp,
    );
  const head = [
    h("th.tick", {}, all),
    h("th.figure", {}, "Row"),
    h("th", {}, "Content"),
    h("th", {}, job.status.target),
    h("th", {}, "Source"),
  ];
  const body = h("tbody");
  const table = h("table.card", {}, h("thead", {}, h("tr", {}, head)), body);
  const noRows = h("div");
  /** @type {Correction | null} */
  let drawnCorrection = null;

  function draw() {
    const { rows, ticks, correction } = state;
    view.ariaBusy = listing.isLoading || state.saving.size ? "true" : null;
    filters.draw();
    update(tools, toolbar(state));
    update(pages, pager(state));
    update(
      body,
      rows.map((row) => line(state, row)),
    );
    body.querySelectorAll("input").forEach((box, place) => {
      box.checked = ticks.has(rows[place].row);
    });
    const tickable = rows.filter((row) => shownValue(row) !== null);
    all.checked = tickable.length > 0 && tickable.every(({ row }) => ticks.has(row));
    table.hidden = !rows.length;
    noRows.hidden = !table.hidden;
    update(
      noRows,
      listing.page ? emptyState("No row matches", listing.whyEmpty) : loading("Finding rows"),
    );
    if (correction && correction !== drawnCorrection) {
      drawnCorrection = correction;
      correctionView(view, correction, signal);
    }
  }

  const pinned = h("div.actions.pinned", {}, tools, pages);
  show(view, h("h1.unseen", {}, "Review"), filters.node, pinned, table, noRows);
  state.subscribe(draw, signal);
  listing.open(signal);
}

/** @param {ReviewState} state */
function toolbar(state) {
  const { tickedOthers: others, tickedSuspects: suspects, ticks, undos } = state;
  const confirm = button(
    others.length ? `Confirm ${count(others.length, "row")}` : "Confirm selected",
    (at) => state.confirm(state.tickedOthers, at),
    { class: "primary", disabled: !others.length, "data-id": "confirm" },
  );
  const forSuspects = [
    button(
      `Accept ${count(suspects.length, "suggestion")}`,
      (at) => state.acceptSuggestions(state.tickedSuspects, at),
      { class: "primary" },
    ),
    button(`Keep ${count(suspects.length, "doubtful label")}`, (at) =>
      state.confirm(state.tickedSuspects, at),
    ),
  ];
  return [
    (others.length > 0 || !suspects.length) && confirm,
    suspects.length > 0 && forSuspects,
    ticks.size > 0 && button("Clear the ticks", () => state.clearTicks(), { class: "plain" }),
    undos.length > 0 &&
      button(`Undo ${count(undos.length, "change")}`, (at) => state.undo(at), {
        disabled: state.saving.size > 0,
      }),
  ];
}

/** @param {ReviewState} state */
function pager({ listing, rows, ticks }) {
  const shown = new Set(rows.map(({ row }) => row));
  const elsewhere = [...ticks.keys()].filter((row) => !shown.has(row)).length;
  const { start, total } = listing;
  const range = `${number(start + 1)} to ${number(start + rows.length)} of ${number(total)}`;
  /** @type {(name: string, step: 1 | -1, isPossible: boolean) => HTMLElement} */
  const turn = (name, step, isPossible) =>
    button(
      name,
      () => {
        find("main").scrollTop = 0;
        listing.turn(step);
      },
      { disabled: !isPossible, "data-id": name },
    );
  return [
    listing.isStale &&
      button("Show the latest guesses", () => listing.refresh(), { class: "plain" }),
    elsewhere > 0 && h("span.doubt", {}, `${count(elsewhere, "ticked row")} not on this page`),
    h("span.quiet", { role: "status" }, rows.length ? range : "No rows"),
    turn("Previous", -1, listing.hasPrevious),
    turn("Next", 1, listing.hasNext),
  ];
}

/**
 * @param {ReviewState} state
 * @param {ListedRow} listed
 */
function line(state, listed) {
  const { row } = listed;
  const value = shownValue(listed);
  const name = `row ${row + 1}`;
  const box = h("input", {
    type: "checkbox",
    "aria-label": `Select ${name}`,
    "data-id": `tick ${row}`,
    disabled: value === null || state.saving.has(row),
  });
  box.onchange = (event) => state.tick([row], box.checked, event.timeStamp);
  const change = button(
    h("bdi", {}, value === null ? "Add a label" : spell(value)),
    (at) => state.correct(row, at),
    {
      class: `value${listed.value === null ? " guessed" : ""}`,
      title: `Change ${name}`,
      "data-id": `change ${row}`,
    },
  );
  return h(
    "tr",
    { "data-row": row },
    h("td.tick", {}, box),
    h("td.figure.quiet", {}, number(row + 1)),
    h("td.content", {}, excerpt(listed)),
    h("td", {}, change),
    h("td.origin", {}, listed.value === null ? prediction(listed) : doubt(state, listed)),
  );
}

/**
 * Say that a row is labelled, with a button for the suggestion if that label looks wrong.
 * @param {ReviewState} state
 * @param {ListedRow} listed
 */
function doubt(state, listed) {
  const suggestion = suggestionFor(listed);
  if (suggestion === null) return "Labelled";
  /** @param {number} at */
  const accept = (at) =>
    state.acceptSuggestions(
      state.rows.filter(({ row }) => row === listed.row),
      at,
    );
  const words = h("span", {}, "Change to ", h("bdi", {}, spell(suggestion)));
  return ["Labelled", button(words, accept, { class: "doubt" })];
}

/** @param {ListedRow} listed */
function prediction({ action, guess, accepted }) {
  const source = action === "skip" ? "Skipped" : "Predicted";
  if (!guess) return h("span.quiet", {}, action === "skip" ? source : "No guess");
  const { confidence, lower, upper } = guess;
  const sure =
    confidence === null ? `${spell(lower ?? 0)} to ${spell(upper ?? 0)}` : chance(confidence);
  return h("span.quiet", {}, `${accepted ? "Accepted" : source} · ${sure}`);
}
