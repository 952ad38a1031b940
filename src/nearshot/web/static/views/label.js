// The Label view: one row at a time.

import { formatCount, formatNumber, formatStage, formatValue } from "../formatting.js";
import {
  batchDraws,
  createButton,
  createLoadingState,
  findElement,
  h,
  setChildren,
  updateChildren,
} from "./dom.js";
import { createExplanation } from "./explanation.js";
import { createGuarantee } from "./guarantee.js";
import { createPickerView } from "./picker.js";
import { createFullRow } from "./row.js";
import { createTaskChoice } from "./task_choice.js";

/** @import { Card } from "#types" */
/** @import { AnswerHistory } from "../state/history.js" */
/** @import { LabelState } from "../state/label.js" */
/** @import { Attributes } from "./dom.js" */

/**
 * Build the Label view inside `view`, and keep it up to date until `signal` aborts.
 * @param {HTMLElement} view
 * @param {LabelState} state
 * @param {AbortSignal} signal
 */
export function mountLabelView(view, state, signal) {
  const taskChoice = h("div.kinds", { role: "group", "aria-label": "The kind of answer" });
  const caption = h("p.about");
  const rowElement = h("article.row", { tabindex: -1, "aria-label": "The row to label" });
  const actions = h("div.actions");
  const lastAnswerLine = h("p.quiet", { role: "status" });
  const explanationPanel = h("section.why.card", { "aria-label": "Why this guess" });
  const pickerView = createPickerView(state, rowElement, signal);
  const workArea = h(
    "div.desk",
    {},
    h("section.card.sheet", {}, caption, rowElement, actions),
    pickerView.element,
    h("div.last", {}, pickerView.noteLine, lastAnswerLine, taskChoice),
    explanationPanel,
  );
  const noRowPanel = h("div.stack");
  /** @type {number | null} */
  let drawnRow = null;

  /** Bring the whole view up to date: the row and its picker, or the reason why there is no row. */
  function draw() {
    const { card, job } = state;
    const { canChangeTask } = job.status;
    const hasRow = card.state === "row";
    view.ariaBusy = state.steps.isBusy ? "true" : null;
    taskChoice.hidden = !canChangeTask;
    updateChildren(taskChoice, canChangeTask && createTaskChoice(state));
    workArea.hidden = !hasRow;
    noRowPanel.hidden = hasRow;
    updateChildren(noRowPanel, !hasRow && createNoRowContent(state));
    if (hasRow) drawCard(card);
    pickerView.draw();
    if (!hasRow) drawnRow = null;
    else if (card.row !== drawnRow) resetForNewRow(card.row);
  }

  /**
   * Scroll to the top for a row that has just appeared, and focus it unless the box is in use.
   * @param {number} row
   */
  function resetForNewRow(row) {
    drawnRow = row;
    workArea.dataset.row = String(row);
    for (const scroller of [findElement("main"), rowElement, pickerView.optionList]) {
      scroller.scrollTop = 0;
    }
    const { textBox } = pickerView;
    if (state.form.text) textBox.focus();
    else if (document.activeElement !== textBox) rowElement.focus({ preventScroll: true });
  }

  /**
   * Draw a row with its caption, its explanation if that is open, its buttons and the last answer.
   * @param {Card} card
   */
  function drawCard(card) {
    const copiesText = card.copies > 0 && ` · ${formatCount(card.copies, "copy", "copies")}`;
    updateChildren(
      caption,
      h("span.tag", { "data-picked": card.picked }, describeCard(card, state.job.status.sought)),
      h("span", {}, `Row ${formatNumber(card.row + 1)}`, copiesText),
    );
    updateChildren(rowElement, createFullRow(card));

    const isExplained = state.showsExplanation && Boolean(card.guess);
    const isNumber = state.form.entry === "number";
    explanationPanel.hidden = !isExplained;
    updateChildren(
      explanationPanel,
      isExplained && createExplanation(state.explanation, { isNumber }),
    );
    updateChildren(
      actions,
      createBackButton(state),
      createShortcutButton(state.canSkip ? "Skip" : "Next", "→", (time) => state.goForward(time)),
      createUndoButton(state),
      createShortcutButton("Why?", "?", () => state.toggleExplanation(), {
        disabled: !card.guess,
        "aria-expanded": String(isExplained),
      }),
    );
    updateChildren(lastAnswerLine, describeLastAnswer(state.history));
  }

  /**
   * Pass a key to the picker or, while a dialog is open, restart the row's reading time instead.
   * @param {KeyboardEvent} event
   */
  function handleKeyDown(event) {
    // The Enter that closes a dialog may be pressed twice, and the second must not answer the row.
    if (document.querySelector("dialog[open]")) state.steps.restartReadingTime();
    else pickerView.handleKeyDown(event);
  }

  setChildren(view, h("h1.unseen", {}, "Label"), workArea, noRowPanel);
  document.addEventListener("keydown", handleKeyDown, { signal });
  const scheduleDraw = batchDraws(draw);
  state.subscribe(scheduleDraw, signal);
  state.job.subscribe(scheduleDraw, signal);
  state.activate(signal);
}

/**
 * Create a plain button that shows, after its text, the key that does the same.
 * @param {string} text
 * @param {string} key
 * @param {(time: number) => void} onPress
 * @param {Attributes} attributes
 */
function createShortcutButton(text, key, onPress, attributes = {}) {
  const content = [text, h("kbd", {}, key)];
  return createButton(content, onPress, { class: "plain", "data-id": key, ...attributes });
}

/**
 * Create the Back button, which is disabled if no earlier row was answered.
 * @param {LabelState} state
 */
function createBackButton(state) {
  const disabled = !state.canGoBack;
  return createShortcutButton("Back", "←", (time) => state.goBack(time), { disabled });
}

/**
 * Create the Undo button, which is disabled if there is no answer to undo.
 * @param {LabelState} state
 */
function createUndoButton(state) {
  const disabled = state.history.undos.length === 0;
  return createShortcutButton("Undo", "Ctrl Z", (time) => state.undo(time), { disabled });
}

/**
 * Return the content of a row's tag: its label, that it was skipped, or else why it was picked.
 * @param {Card} card
 * @param {string | null} sought The class that a search is for.
 */
function describeCard(card, sought) {
  if (card.value !== null) return ["Labelled ", h("bdi", {}, formatValue(card.value))];
  if (card.action === "skip") return "Skipped";
  if (card.picked === "at random" && !card.guess) return "Random check, with no guess";
  if (sought !== null) return ["Is this “", h("bdi", {}, sought), "”?"];
  if (card.picked === "to mend") return "One of the least sure answers";
  return card.guess ? "Picked to learn from" : "Picked for variety";
}

/**
 * Return content that says what was saved last, so that a slip is seen, or null if nothing was.
 * @param {AnswerHistory} history
 */
function describeLastAnswer(history) {
  const lastAnswer = history.undos.at(-1);
  if (!lastAnswer) return null;
  const { visit, saved } = lastAnswer;
  const outcome = saved === null ? "skipped" : ["saved as ", h("bdi", {}, formatValue(saved))];
  return [`Row ${formatNumber(visit.row + 1)} `, outcome];
}

/**
 * Create what is shown in place of a row: a loading message, or the result of the finished job.
 * @param {LabelState} state
 */
function createNoRowContent(state) {
  if (state.card.state === "waiting") {
    return createLoadingState("Reading the first rows", "This takes a few seconds.");
  }
  const { status } = state.job;
  const result = h(
    "section.empty",
    {},
    h("h2", {}, formatStage(status.standing)),
    createGuarantee(status),
    h("p", {}, status.standing.advice),
    h("a.button.primary", { href: "#export" }, "Export the file"),
  );
  return [result, h("div.actions.centred", {}, createBackButton(state), createUndoButton(state))];
}
