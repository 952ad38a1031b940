// Whether an answer can have been meant for what is on screen.

/** Nobody reads a row and chooses in less. A double click or a bouncing key is quicker. */
export const READING_MS = 250;
/** Keys that follow each other within this time are one piece of input. */
export const RUN_MS = 300;
/** A key may be pressed over again within this time. It is the usual limit of a double click. */
export const REPEAT_MS = 500;

export class Pace {
  #shownAt = Infinity;
  #refusedAt = -Infinity;
  #admittedAt = -Infinity;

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
   * @param {boolean} isBare Whether it names no value, as an Enter for the guess or a skip.
   */
  admits(at, isBare = false) {
    const isRead = at - this.#shownAt >= READING_MS;
    const isForEarlierScreen = this.#admittedAt < this.#shownAt;
    const isRepeat = isBare && isForEarlierScreen && at - this.#admittedAt < REPEAT_MS;
    const isAdmitted = isRead && !isRepeat && at - this.#refusedAt > RUN_MS;
    if (isAdmitted) this.#admittedAt = at;
    else this.refuse(at);
    return isAdmitted;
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
