// Judging from its timing whether an answer can have been meant for the row on screen.

/** Nobody reads a row and chooses in less time. A double click or a bouncing key is quicker. */
export const MIN_READING_MS = 250;
/** Keys that follow each other within this time are one run, which is to say one piece of input. */
export const KEY_RUN_MS = 300;
/** A second press within this time may be an accident. It is the usual limit of a double click. */
export const REPEAT_MS = 500;

/** The times of the last paint and the last answers, which decide whether an answer counts. */
export class PaceGuard {
  /** Infinity while the screen is waiting to be painted. */
  #paintedAt = Infinity;
  #refusedAt = -Infinity;
  #admittedAt = -Infinity;

  /** Refuse all answers until `markPainted` is called, since the screen is about to change. */
  blockUntilPainted() {
    this.#paintedAt = Infinity;
  }

  /**
   * Record when the screen was painted, which is when the user could start to read it.
   * @param {number} time
   */
  markPainted(time) {
    this.#paintedAt = time;
  }

  /**
   * Decide whether an answer counts, record the decision, and return it.
   *
   * It counts if the screen could have been read, and it is not in a run of keys that was refused.
   * @param {number} time When the answer was given.
   * @param {{ isImplicit?: boolean }} options `isImplicit` marks an answer that names no value,
   *   such as a skip or an Enter for the prediction. It is also refused if it could be an
   *   accidental repeat of the answer to the previous screen.
   */
  admit(time, { isImplicit = false } = {}) {
    const couldBeRead = time - this.#paintedAt >= MIN_READING_MS;
    const isFirstOnScreen = this.#admittedAt < this.#paintedAt;
    const mayBeRepeat = isImplicit && isFirstOnScreen && time - this.#admittedAt < REPEAT_MS;
    const isAdmitted = couldBeRead && !mayBeRepeat && !this.#isInRefusedRun(time);
    if (isAdmitted) this.#admittedAt = time;
    else this.markRefused(time);
    return isAdmitted;
  }

  /**
   * Record that input was refused at `time`, so that the rest of its run of keys is refused too.
   * @param {number} time
   */
  markRefused(time) {
    this.#refusedAt = time;
  }

  /**
   * Extend a refused run of keys if a character typed at `time` is part of it. Tell whether it is.
   * @param {number} time
   */
  extendRefusedRun(time) {
    const isInRefusedRun = this.#isInRefusedRun(time);
    if (isInRefusedRun) this.markRefused(time);
    return isInRefusedRun;
  }

  /**
   * Tell whether input at `time` follows refused input closely enough to be in the same run.
   * @param {number} time
   */
  #isInRefusedRun(time) {
    return time - this.#refusedAt <= KEY_RUN_MS;
  }
}
