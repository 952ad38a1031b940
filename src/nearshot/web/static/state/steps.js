// The requests that change the row on screen, one after another.

import { Observable } from "./observable.js";
import { Pace } from "./pace.js";

export class Steps extends Observable {
  pace = new Pace();
  /** It rises whenever the screen must be seen anew. The view reports each with `markShown`. */
  screen = 0;
  /** @type {(() => Promise<void>)[]} */
  #waiting = [];
  #onFailure;

  /** @param {(error: unknown) => void} onFailure */
  constructor(onFailure) {
    super();
    this.#onFailure = onFailure;
  }

  get isBusy() {
    return this.#waiting.length > 0;
  }

  /**
   * Run a step after the others. No answer counts until they are all done, and shown.
   * @param {() => Promise<void>} step
   */
  run(step) {
    this.#waiting.push(step);
    if (this.#waiting.length === 1) this.#runAll();
    this.showAnew();
  }

  /** Make answers wait until the screen has been painted again, and could be read. */
  showAnew() {
    this.pace.hide();
    this.screen += 1;
    this.notify();
  }

  /**
   * @param {number} screen
   * @param {number} at When it was painted.
   */
  markShown(screen, at) {
    if (screen === this.screen && !this.isBusy) this.pace.show(at);
  }

  async #runAll() {
    try {
      while (this.isBusy) {
        await this.#waiting[0]();
        this.#waiting.shift();
      }
    } catch (error) {
      // The rest counted on this one. An Undo, for one, would now undo something else.
      this.#waiting = [];
      this.#onFailure(error);
    }
    this.showAnew();
  }
}
