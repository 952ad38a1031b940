// One row of Review, opened to be given any value. It stays open until that is saved.

import { messageOf } from "./alerts.js";
import { Refused } from "./api.js";
import { Observable } from "./observable.js";
import { Picker } from "./picker.js";
import { Steps } from "./steps.js";

/** @import * as T from "#types" */
/** @import { Job } from "./job.js" */
/** @import { Press } from "./keys.js" */

export class Correction extends Observable {
  problem = "";
  isClosed = false;
  #suggestion;
  #listed;
  #save;

  /**
   * @param {Job} job
   * @param {T.ListedRow} listed
   * @param {T.Value | null} suggestion It is offered as the guess.
   * @param {(card: T.Card, value: T.Value | null) => Promise<void>} save
   */
  constructor(job, listed, suggestion, save) {
    super();
    this.job = job;
    this.row = listed.row;
    this.#listed = listed;
    this.#suggestion = suggestion;
    this.#save = save;
    this.steps = new Steps((error) => this.#fail(error));
    /** @type {Picker} */
    this.picker = new Picker(job, this.steps, { save: (value) => this.#answer(value) });
    this.steps.subscribe(() => this.notify());
    this.picker.subscribe(() => this.notify());
    this.steps.run(() => this.#fetch());
  }

  /**
   * Act on a key, and tell whether it was used.
   * @param {Press} press
   * @param {boolean} isInBox
   */
  press(press, isInBox) {
    if (press.name !== "escape" || this.picker.text) return this.picker.press(press, isInBox);
    if (!press.isRepeat && this.picker.mayLeave(press.at)) this.close();
    return true;
  }

  /** @param {number} at */
  takeLabelOff(at) {
    if (this.picker.admits(at)) this.steps.run(() => this.#answer(null));
  }

  close() {
    this.isClosed = true;
    this.notify();
  }

  async #fetch() {
    const card = await this.job.api.card(this.row, null);
    const value = card.stamp === this.#listed.stamp ? this.#suggestion : null;
    const unsure = { confidence: null, lower: null, upper: null, chances: [], learnedFrom: 0 };
    this.picker.open(value === null ? card : { ...card, guess: { ...unsure, value } });
  }

  /** @param {T.Value | null} value */
  async #answer(value) {
    const { card } = this.picker;
    if (!card || this.isClosed) return;
    await this.#save(card, value);
    this.close();
  }

  /** @param {unknown} error */
  #fail(error) {
    const { card } = this.picker;
    const changed = error instanceof Refused && error.changed[0];
    this.picker.recover();
    if (card) this.picker.open(changed ? { ...card, ...changed, guess: null } : card);
    this.problem = messageOf(error);
    if (this.isClosed) this.job.alerts.report(error);
  }
}
