// The dialog in which one row of the Review view is given any value.

import { formatNumber, formatValue } from "../formatting.js";
import { createButton, h, updateChildren } from "./dom.js";
import { createPickerView } from "./picker.js";
import { createFullRow } from "./row.js";

/** @import { Correction } from "../state/correction.js" */

/**
 * Open the dialog for a correction inside `view`, and keep it up to date until its state closes.
 * @param {HTMLElement} view The Review view.
 * @param {Correction} state
 * @param {AbortSignal} viewSignal Aborts when the user leaves the Review view.
 * @param {() => void} returnFocus Gives the focus back to the row, once the dialog is gone.
 */
export function openCorrectionDialog(view, state, viewSignal, returnFocus) {
  const lifetime = new AbortController();
  const { signal } = lifetime;
  viewSignal.addEventListener("abort", () => lifetime.abort(), { signal });
  const title = `Row ${formatNumber(state.row + 1)}`;
  const caption = h("p.about");
  const rowElement = h("article.row", { tabindex: -1, autofocus: true });
  const pickerView = createPickerView(state, rowElement, signal);
  const errorLine = h("span.problem", { role: "alert" });
  const clearButton = createButton("Take the label off", (time) => state.clearLabel(time), {
    class: "plain",
  });
  const cancelButton = createButton("Cancel", () => state.close());
  const remarks = h("div.remarks", {}, errorLine, pickerView.noteLine);
  const dialog = h(
    "dialog.wide",
    { "aria-label": title, onclose: () => state.close() },
    h("div.desk", {}, h("div.stack", {}, caption, rowElement), pickerView.element),
    h("div.actions", {}, remarks, clearButton, cancelButton),
  );

  /** Bring the dialog up to date with its state, or remove it if the state is closed. */
  function draw() {
    if (state.isClosed) {
      removeDialog();
      return;
    }
    const { card } = state.form;
    const label = card?.value ?? null;
    const labelTag =
      label !== null && h("span.tag", {}, "Labelled ", h("bdi", {}, formatValue(label)));
    dialog.ariaBusy = state.steps.isBusy ? "true" : null;
    updateChildren(caption, h("span", {}, title), labelTag);
    updateChildren(rowElement, card && createFullRow(card));
    updateChildren(errorLine, state.errorMessage);
    clearButton.hidden = !card || card.action === "clear";
    pickerView.draw();
  }

  /** Remove the dialog and its listeners, and give the focus back to its row. */
  function removeDialog() {
    dialog.close();
    dialog.remove();
    lifetime.abort();
    returnFocus();
  }

  /**
   * Pass a key to the picker, unless the dialog is closed or another is open above it.
   * @param {KeyboardEvent} event
   */
  function handleKeyDown(event) {
    const isCovered = Boolean(document.querySelector("dialog.keys, dialog.original"));
    if (dialog.open && !isCovered) pickerView.handleKeyDown(event);
  }

  view.append(dialog);
  dialog.showModal();
  // The listener is the document's because, after a click on a button, nothing has the focus.
  document.addEventListener("keydown", handleKeyDown, { signal });
  state.subscribe(draw, signal);
  state.steps.restartReadingTime();
}
