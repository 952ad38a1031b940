// Reading key events in the same way on any keyboard layout and with any input method.

/**
 * A key event, reduced to what it means to the page.
 * @typedef {object} KeyPress
 * @property {"enter" | "escape" | "up" | "down" | "left" | "right" | "undo" | "compose"
 *   | "character"} name What kind of key it is. "compose" is a dead key or an input method's.
 * @property {string} character What the key types, or "".
 * @property {string} digit The digit that the key stands for, whatever it types, or "".
 * @property {number} time When the key was pressed.
 * @property {boolean} isRepeat Whether the key is being held down.
 */

/** @type {Map<string, KeyPress["name"]>} */
const NAME_BY_KEY = new Map([
  ["Enter", "enter"],
  ["Escape", "escape"],
  ["ArrowUp", "up"],
  ["ArrowDown", "down"],
  ["ArrowLeft", "left"],
  ["ArrowRight", "right"],
]);
/** In Safari, only this code marks the Enter that confirms composed text as an input method's. */
const INPUT_METHOD_KEY_CODE = 229;
const PRINTABLE_ASCII = /^[ -~]$/;

/**
 * Return what a key event means to the page, or null if it is left to the browser.
 * @param {KeyboardEvent} event
 * @returns {KeyPress | null}
 */
export function parseKeyEvent(event) {
  const { key = "", code, shiftKey, altKey } = event;
  const press = { character: "", digit: "", time: event.timeStamp, isRepeat: event.repeat };
  if (event.isComposing || event.keyCode === INPUT_METHOD_KEY_CODE || key === "Dead") {
    return { ...press, name: "compose" };
  }
  // Windows reports AltGr, which types characters, as Ctrl and Alt together.
  const isCommand = event.metaKey || (event.ctrlKey && !altKey);
  if (isCommand) {
    // A layout without Latin letters has no Z, so there the key's position counts.
    const isZ = PRINTABLE_ASCII.test(key) ? key.toLowerCase() === "z" : code === "KeyZ";
    return isZ && !shiftKey ? { ...press, name: "undo" } : null;
  }
  const name = NAME_BY_KEY.get(key);
  if (name) return altKey ? null : { ...press, name };

  const isOneCharacter = [...key].length === 1;
  // Alt with a plain letter or digit is a shortcut of the browser's. With other keys, it types.
  const isBrowserShortcut = altKey && /[a-z\d]/i.test(key);
  if (!isOneCharacter || isBrowserShortcut) return null;
  return { ...press, name: "character", character: key, digit: readDigit(event) };
}

/**
 * Return the digit that a character key stands for, or "" if it stands for none.
 *
 * On AZERTY and Czech keyboards, the top row types other characters unless Shift is down. So an
 * unmodified key in that row stands for its digit, whatever it types.
 * @param {KeyboardEvent} event
 */
function readDigit({ key, code, shiftKey, altKey }) {
  if (/\d/.test(key)) return key;
  if (shiftKey || altKey) return "";
  const topRowMatch = /^Digit(\d)$/.exec(code);
  return topRowMatch ? topRowMatch[1] : "";
}
