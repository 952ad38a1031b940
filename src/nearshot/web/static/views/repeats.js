// In every view, a double click is one click, and a key that is held down is one press.

const CONTROLS = "button, input[type=checkbox], nav a";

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
  if (event.detail > 1) {
    event.preventDefault();
    event.stopPropagation();
  }
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.repeat && event.key === "Enter") event.preventDefault();
}
