// What a key press means, on any keyboard layout and with any input method.

/**
 * @typedef {object} Press
 * @property {"enter" | "escape" | "up" | "down" | "left" | "right" | "undo" | "compose"
 *   | "character"} name
 * @property {string} character What the key types.
 * @property {string} digit The digit that it stands for, whatever it types.
 * @property {number} at When it was pressed.
 * @property {boolean} isRepeat Whether it is being held down.
 */

/** @type {Map<string, Press["name"]>} */
const NAMES = new Map([
  ["Enter", "enter"],
  ["Escape", "escape"],
  ["ArrowUp", "up"],
  ["ArrowDown", "down"],
  ["ArrowLeft", "left"],
  ["ArrowRight", "right"],
]);
// Safari says that the Enter which confirms composed text is not composing. Only this code tells.
const INPUT_METHOD_CODE = 229;

/**
 * Return what a key event means to the page, or null if it is the browser's.
 * @param {KeyboardEvent} event
 * @returns {Press | null}
 */
export function readPress(event) {
  const { key = "", code, shiftKey, altKey } = event;
  const press = { character: "", digit: "", at: event.timeStamp, isRepeat: event.repeat };
  if (event.isComposing || event.keyCode === INPUT_METHOD_CODE || key === "Dead") {
    return { ...press, name: "compose" };
  }
  // Windows reports AltGr as Ctrl and Alt together.
  if (event.metaKey || (event.ctrlKey && !altKey)) {
    const isZ = /^[ -~]$/.test(key) ? key.toLowerCase() === "z" : code === "KeyZ";
    return isZ && !shiftKey ? { ...press, name: "undo" } : null;
  }
  const name = NAMES.get(key);
  if (name) return altKey ? null : { ...press, name };
  // Alt with a plain letter or digit is a shortcut of the browser's. With others, it types.
  if ([...key].length !== 1 || (altKey && /[a-z\d]/i.test(key))) return null;
  // On AZERTY and Czech keyboards, the top row types other characters unless Shift is down.
  const topRow = shiftKey || altKey ? "" : (/^Digit(\d)$/.exec(code)?.[1] ?? "");
  return { ...press, name: "character", character: key, digit: /\d/.test(key) ? key : topRow };
}
