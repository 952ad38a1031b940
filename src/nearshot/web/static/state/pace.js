// Whether an answer can have been meant for what is on screen.

/** Nobody reads a row and chooses in less. A double click or a bouncing key is quicker. */
export const READING_MS = 250;
/** Keys that follow each other within this time are one piece of input. */
export const RUN_MS = 300;

export class Pace {
  #shownAt = Infinity;
  #refusedAt = -Infinity;

  /** Refuse all answers, since what is on screen is about to be replaced. */
  hide() {
    this.#shownAt = Infinity;
  }

  /** @param {number} at */
  show(at) {
    this.#shownAt = at;
  }

  /**
   * Tell whether an answer counts. Once one is refused, so is the rest of its run of keys.
   * @param {number} at
   */
  admits(at) {
    const isRead = at - this.#shownAt >= READING_MS;
    if (isRead && at - this.#refusedAt > RUN_MS) return true;
    this.refuse(at);
    return false;
  }

  /** @param {number} at */
  refuse(at) {
    this.#refusedAt = at;
  }

  /**
   * Note a typed character, and tell whether it keeps a refused run of keys going.
   * @param {number} at
   */
  noteTyping(at) {
    const isRefused = at - this.#refusedAt <= RUN_MS;
    if (isRefused) this.refuse(at);
    return isRefused;
  }
}
