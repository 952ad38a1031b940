// Digits that were just taken as shortcuts, and may yet prove to be the start of "2fa" or "3.5".

import { wait } from "./job.js";
import { REPEAT_MS, RUN_MS } from "./pace.js";

/** @import { Clock } from "#types" */
/** @import { Press } from "./keys.js" */

/** People pause before the mark in "3.5", and no answer on a scale starts with one. */
const DECIMAL_MARK_MS = 1000;

export class DigitRun {
  /** Undo what the digits did. */
  takeBack = () => {};
  #at;
  #saves;
  #isScale;

  /**
   * @param {Press} press
   * @param {{ saves: boolean, isScale: boolean }} setting Unless the digit saves, it ticks.
   */
  constructor({ character, at }, { saves, isScale }) {
    this.text = character;
    this.#at = at;
    this.#saves = saves;
    this.#isScale = isScale;
  }

  /**
   * Tell whether a key belongs with the digits.
   * @param {Press} press
   * @param {boolean} isShortcut Whether the key would choose a class by itself.
   */
  includes({ character, at }, isShortcut) {
    const gap = at - this.#at;
    if (this.#isScale && /[.,]/.test(character)) return gap <= DECIMAL_MARK_MS;
    // Text for the next row cannot start so soon. Another tick, or a glance and a digit, can.
    return gap <= (this.#saves && !isShortcut ? REPEAT_MS : RUN_MS);
  }

  /** @param {Press} press */
  add({ character, at }) {
    this.text += character;
    this.#at = at;
  }

  /**
   * Wait until no further key could belong with the digits.
   * @param {Clock} clock
   */
  async untilOver(clock) {
    const end = () => this.#at + (this.#isScale ? DECIMAL_MARK_MS : REPEAT_MS);
    while (clock.now() < end()) await wait(clock, end() - clock.now());
  }
}
