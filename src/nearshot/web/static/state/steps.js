// Running the requests that change the row on screen, one after another.

import { Observable } from "./observable.js";
import { PaceGuard } from "./pace.js";

/**
 * A queue of asynchronous steps, such as a save or a move to another row.
 *
 * No answer counts until every step is done, and the view has reported the result as painted.
 */
export class StepQueue extends Observable {
  pace = new PaceGuard();
  /** A number that rises whenever the screen must be read afresh. See `markPainted`. */
  screenVersion = 0;
  /** @type {(() => Promise<void>)[]} The step that is running, and then those that are waiting. */
  #queue = [];
  #onFailure;

  /** @param {(error: unknown) => void} onFailure Called with the error of any step that fails. */
  constructor(onFailure) {
    super();
    this.#onFailure = onFailure;
  }

  /** Tell whether a step is running. */
  get isBusy() {
    return this.#queue.length > 0;
  }

  /**
   * Run `step` after those that are queued already, or at once if there are none.
   * @param {() => Promise<void>} step
   */
  enqueue(step) {
    this.#queue.push(step);
    if (this.#queue.length === 1) this.#drain();
    this.restartReadingTime();
  }

  /** Ask for a redraw, and refuse answers until it has been painted and could have been read. */
  restartReadingTime() {
    this.pace.blockUntilPainted();
    this.screenVersion += 1;
    this.notify();
  }

  /**
   * Start the reading time, as the view has painted a screen, unless that screen is out of date.
   * @param {number} screenVersion The version that the view drew.
   * @param {number} time When it was painted.
   */
  markPainted(screenVersion, time) {
    if (screenVersion === this.screenVersion && !this.isBusy) this.pace.markPainted(time);
  }

  /** Run the queued steps in order, until none is left or one fails. A failure drops the rest. */
  async #drain() {
    try {
      while (this.isBusy) {
        const [step] = this.#queue;
        await step();
        this.#queue.shift();
      }
    } catch (error) {
      // The later steps counted on this one. An Undo, for instance, would undo something else.
      this.#queue = [];
      this.#onFailure(error);
    }
    this.restartReadingTime();
  }
}
