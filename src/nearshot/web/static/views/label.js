// Drawing the Label view: one row at a time.

import { count, number, spell, stageName } from "../formatting.js";
import { batched, button, find, h, loading, show, update } from "./dom.js";
import { kindChoice } from "./task_choice.js";
import { pickerView } from "./picker.js";
import { promiseOf } from "./promise.js";
import { wholeRow } from "./row.js";
import { explanation } from "./why.js";

/** @import { Card } from "#types" */
/** @import { LabelState } from "../state/label.js" */
/** @import { Attributes } from "./dom.js" */

/**
 * @param {HTMLElement} view
 * @param {LabelState} state
 * @param {AbortSignal} signal
 */
export function labelView(view, state, signal) {
  const kinds = h("div.kinds", { role: "group", "aria-label": "The kind of answer" });
  const about = h("p.about");
  const row = h("article.row", { tabindex: -1, "aria-label": "The row to label" });
  const actions = h("div.actions");
  const last = h("p.quiet", { role: "status" });
  const why = h("section.why.card", { "aria-label": "Why this guess" });
  const picker = pickerView(state, row, signal);
  const sheet = h("section.card.sheet", {}, about, row, actions);
  const below = h("div.last", {}, picker.note, last, kinds);
  const desk = h("div.desk", {}, sheet, picker.node, below, why);
  const noRow = h("div.stack");
  /** @type {number | null} */
  let drawnRow = null;

  function draw() {
    const { card, job } = state;
    view.ariaBusy = state.steps.isBusy ? "true" : null;
    kinds.hidden = !job.status.canChangeTask;
    update(kinds, !kinds.hidden && kindChoice(state));
    desk.hidden = card.state !== "row";
    noRow.hidden = !desk.hidden;
    update(noRow, desk.hidden && withoutRow(state));
    if (card.state === "row") drawCard(card);
    picker.draw();
    if (card.state !== "row") drawnRow = null;
    else if (card.row !== drawnRow) startRow(card.row);
  }

  /** @param {number} newRow */
  function startRow(newRow) {
    drawnRow = newRow;
    desk.dataset.row = String(newRow);
    for (const scrolled of [find("main"), row, picker.list]) scrolled.scrollTop = 0;
    if (state.picker.text) picker.box.focus();
    else if (document.activeElement !== picker.box) row.focus({ preventScroll: true });
  }

  /** @param {Card} card */
  function drawCard(card) {
    const copies = card.copies > 0 && ` · ${count(card.copies, "copy", "copies")}`;
    update(
      about,
      h("span.tag", { "data-picked": card.picked }, standing(card)),
      h("span", {}, `Row ${number(card.row + 1)}`, copies),
    );
    update(row, wholeRow(card));
    why.hidden = !(state.showsWhy && card.guess);
    update(why, !why.hidden && explanation(state.why, state.picker.entry === "number"));
    update(
      actions,
      backButton(state),
      shortcut(state.canSkip ? "Skip" : "Next", "→", (at) => state.forward(at)),
      undoButton(state),
      shortcut("Why?", "?", () => state.toggleWhy(), {
        disabled: !card.guess,
        "aria-expanded": String(!why.hidden),
      }),
    );
    update(last, lastChange(state));
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    // The Enter that closes a dialog may be pressed twice.
    if (document.querySelector("dialog[open]")) state.steps.showAnew();
    else picker.onKey(event);
  }

  show(view, h("h1.unseen", {}, "Label"), desk, noRow);
  document.addEventListener("keydown", onKey, { signal });
  const redraw = batched(draw);
  state.subscribe(redraw, signal);
  state.job.subscribe(redraw, signal);
  state.open(signal);
}

/**
 * @param {string} name
 * @param {string} key
 * @param {(at: number) => void} onPress
 * @param {Attributes} attributes
 */
const shortcut = (name, key, onPress, attributes = {}) =>
  button([name, h("kbd", {}, key)], onPress, { class: "plain", "data-id": key, ...attributes });

/** @param {LabelState} state */
const backButton = (state) =>
  shortcut("Back", "←", (at) => state.back(at), { disabled: !state.canGoBack });

/** @param {LabelState} state */
const undoButton = (state) =>
  shortcut("Undo", "Ctrl Z", (at) => state.undo(at), { disabled: !state.history.undos.length });

/**
 * Say what a row has, or why it is offered.
 * @param {Card} card
 */
function standing(card) {
  if (card.value !== null) return ["Labelled ", h("bdi", {}, spell(card.value))];
  if (card.action === "skip") return "Skipped";
  if (card.picked === "at random" && !card.guess) return "Random check, with no guess";
  if (card.picked === "to mend") return "One of the least sure answers";
  return card.guess ? "Picked to learn from" : "Picked for variety";
}

/**
 * Say what was saved last, so that a slip of the finger is seen.
 * @param {LabelState} state
 */
function lastChange({ history }) {
  const last = history.undos.at(-1);
  if (!last) return null;
  const what = last.saved === null ? "skipped" : ["saved as ", h("bdi", {}, spell(last.saved))];
  return [`Row ${number(last.visit.row + 1)} `, what];
}

/** @param {LabelState} state */
function withoutRow(state) {
  if (state.card.state === "waiting") {
    return loading("Reading the first rows", "This takes a few seconds.");
  }
  const { status } = state.job;
  const { standing: reached } = status;
  const onward = h("a.button.primary", { href: "#export" }, "Export the file");
  const title = h("h2", {}, stageName(reached));
  return [
    h("section.empty", {}, title, promiseOf(status), h("p", {}, reached.advice), onward),
    h("div.actions.centred", {}, backButton(state), undoButton(state)),
  ];
}
