// Drawing the dialog in which a row of Review is given any value.

import { number, spell } from "../formatting.js";
import { button, h, update } from "./dom.js";
import { pickerView } from "./picker.js";
import { wholeRow } from "./row.js";

/** @import { Correction } from "../state/correction.js" */

/**
 * Open the dialog inside a view. It closes when its state does.
 * @param {HTMLElement} view
 * @param {Correction} state
 * @param {AbortSignal} leaving
 */
export function correctionView(view, state, leaving) {
  const closing = new AbortController();
  const { signal } = closing;
  leaving.addEventListener("abort", () => closing.abort(), { signal });
  const title = `Row ${number(state.row + 1)}`;
  const about = h("p.about");
  const row = h("article.row", { tabindex: -1, autofocus: true });
  const picker = pickerView(state, row, signal);
  const problem = h("span.problem", { role: "alert" });
  const clear = button("Take the label off", (at) => state.takeLabelOff(at), { class: "plain" });
  const dialog = h(
    "dialog.wide",
    { "aria-label": title, onclose: () => state.close() },
    h("div.desk", {}, h("div.stack", {}, about, row), picker.node),
    h(
      "div.actions",
      {},
      h("div.remarks", {}, problem, picker.note),
      clear,
      button("Cancel", () => state.close()),
    ),
  );

  function draw() {
    if (state.isClosed) {
      dialog.close();
      dialog.remove();
      closing.abort();
      const opener = view.querySelector(`[data-row="${state.row}"] .value`);
      if (opener instanceof HTMLElement) opener.focus({ preventScroll: true });
      return;
    }
    const { card } = state.picker;
    const label =
      card?.value != null && h("span.tag", {}, "Labelled ", h("bdi", {}, spell(card.value)));
    dialog.ariaBusy = state.steps.isBusy ? "true" : null;
    update(about, h("span", {}, title), label);
    update(row, card && wholeRow(card));
    update(problem, state.problem);
    clear.hidden = !card || card.action === "clear";
    picker.draw();
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    if (dialog.open && !document.querySelector("dialog.keys")) picker.onKey(event);
  }

  view.append(dialog);
  dialog.showModal();
  // After a click on a button, the focus is on no element of the dialog.
  document.addEventListener("keydown", onKey, { signal });
  state.subscribe(draw, signal);
  state.steps.showAnew();
}
