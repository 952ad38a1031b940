// In every view, a double click is one click, and a key that is held down is one press.

import { REPEAT_MS } from "../state/pace.js";

const CONTROLS = "button, input[type=checkbox], nav a";
let clickedAt = -Infinity;

export function ignoreRepeats() {
  addEventListener("click", onClick, { capture: true });
  addEventListener("keydown", onKey, { capture: true });
}

/** @param {MouseEvent} event */
function onClick(event) {
  const control = event.target instanceof Element && event.target.closest(CONTROLS);
  if (!(control instanceof HTMLElement) || !event.detail) return;
  // After a click, Enter belongs to the view again, and must not press the control once more.
  if (!control.matches("input")) control.blur();
  // The count keeps rising for as long as someone clicks briskly on one spot.
  if (event.detail > 1 && (event.detail === 2 || event.timeStamp - clickedAt < REPEAT_MS)) {
    event.preventDefault();
    event.stopPropagation();
  } else {
    clickedAt = event.timeStamp;
  }
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.repeat && event.key === "Enter") event.preventDefault();
}
