// Telling a digit that is a shortcut from one that begins some text, by the timing of the next key.

import { KEY_RUN_MS, REPEAT_MS } from "./pace.js";
import { sleep } from "./sleep.js";

/** @import { Clock } from "#types" */
/** @import { KeyPress } from "./keys.js" */

/** People pause before the point in "3.5". No answer on a scale starts with a point. */
const DECIMAL_MARK_MS = 1000;

/** Digits that were just taken as shortcuts, but may yet prove to begin "2fa" or "3.5". */
export class DigitRun {
  /** Undo the save or the ticks that the digits caused. Whoever acts on them replaces this. */
  revert = () => {};
  #lastKeyTime;
  #savesRow;
  #isNumericScale;

  /**
   * @param {KeyPress} press The first digit.
   * @param {object} context
   * @param {boolean} context.savesRow Whether a digit saves the row, as opposed to ticking a label.
   * @param {boolean} context.isNumericScale Whether the classes are numbers, so may have decimals.
   */
  constructor({ character, time }, { savesRow, isNumericScale }) {
    /** The characters that the keys would have typed. */
    this.text = character;
    this.#lastKeyTime = time;
    this.#savesRow = savesRow;
    this.#isNumericScale = isNumericScale;
  }

  /**
   * Tell whether a key follows the digits soon enough to be part of the same input.
   * @param {KeyPress} press
   * @param {boolean} isShortcut Whether the key would choose a class by itself.
   */
  isContinuedBy({ character, time }, isShortcut) {
    const gap = time - this.#lastKeyTime;
    if (this.#isNumericScale && /[.,]/.test(character)) return gap <= DECIMAL_MARK_MS;
    // Nobody starts typing for the next row this soon after a save.
    if (this.#savesRow && !isShortcut) return gap <= REPEAT_MS;
    // A separate tick, or a glance at the next row and its digit, can come sooner.
    return gap <= KEY_RUN_MS;
  }

  /**
   * Add another digit to the run.
   * @param {KeyPress} press
   */
  append({ character, time }) {
    this.text += character;
    this.#lastKeyTime = time;
  }

  /**
   * Wait until so long has passed since the last digit that no further key could continue the run.
   * @param {Clock} clock
   */
  async waitUntilOver(clock) {
    const longestGap = this.#isNumericScale ? DECIMAL_MARK_MS : REPEAT_MS;
    // A digit that is appended during the wait puts off its end.
    while (clock.now() < this.#lastKeyTime + longestGap) {
      await sleep(clock, this.#lastKeyTime + longestGap - clock.now());
    }
  }
}
