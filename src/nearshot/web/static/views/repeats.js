// Making a double click count as one click, and a held Enter as one press, in every view.

import { REPEAT_MS } from "../state/pace.js";

const CONTROLS = "button, input[type=checkbox], nav a";
let lastAcceptedClickAt = -Infinity;

/** Install the listeners that stop double clicks and a held Enter from pressing a control again. */
export function ignoreRepeatedInput() {
  addEventListener("click", handleClick, { capture: true });
  addEventListener("keydown", cancelHeldEnter, { capture: true });
}

/**
 * Take the focus off a button or a link that was clicked, and cancel a click that is a repeat.
 * @param {MouseEvent} event
 */
function handleClick(event) {
  const control = event.target instanceof Element ? event.target.closest(CONTROLS) : null;
  const clickCount = event.detail; // It is 0 if a key pressed the control.
  if (!(control instanceof HTMLElement) || !clickCount) return;
  // After a click, Enter belongs to the view again, and must not press the control once more.
  if (!control.matches("input")) control.blur();
  // The count keeps rising for as long as someone clicks briskly on one spot, so past the second
  // click it is the time that decides.
  const isSoonAfterAccepted = event.timeStamp - lastAcceptedClickAt < REPEAT_MS;
  const isRepeat = clickCount === 2 || (clickCount > 2 && isSoonAfterAccepted);
  if (isRepeat) {
    event.preventDefault();
    event.stopPropagation();
  } else {
    lastAcceptedClickAt = event.timeStamp;
  }
}

/**
 * Stop an Enter that is being held down from pressing the focused control again.
 * @param {KeyboardEvent} event
 */
function cancelHeldEnter(event) {
  if (event.repeat && event.key === "Enter") event.preventDefault();
}
