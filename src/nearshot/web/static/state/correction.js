// The state of the dialog in which one row of the Review view is given any value.

import { getErrorMessage } from "./alerts.js";
import { getConflicts } from "./api.js";
import { Observable } from "./observable.js";
import { Picker } from "./picker.js";
import { StepQueue } from "./steps.js";

/** @import * as T from "#types" */
/** @import { Job } from "./job.js" */
/** @import { KeyPress } from "./keys.js" */

/** One row that is open for correction. It stays open until a save succeeds or the user cancels. */
export class Correction extends Observable {
  /** Why the last request failed, or "" if none has. */
  errorMessage = "";
  isClosed = false;
  #listedRow;
  #suggestion;
  #saveValue;

  /**
   * @param {Job} job
   * @param {T.ListedRow} listedRow The row as the list shows it.
   * @param {T.Value | null} suggestion A better label, which is offered as the prediction.
   * @param {(card: T.Card, value: T.Value | null) => Promise<void>} saveValue Saves the row with a
   *   value or, given null, without its label.
   */
  constructor(job, listedRow, suggestion, saveValue) {
    super();
    this.job = job;
    this.row = listedRow.row;
    this.#listedRow = listedRow;
    this.#suggestion = suggestion;
    this.#saveValue = saveValue;
    this.steps = new StepQueue((error) => this.#handleFailure(error));
    /** @type {Picker} */
    this.picker = new Picker(job, this.steps, { save: (value) => this.#saveAndClose(value) });
    this.form = this.picker.form;
    this.steps.subscribe(() => this.notify());
    this.form.subscribe(() => this.notify());
    this.steps.enqueue(() => this.#loadCard());
  }

  /**
   * Act on a key, and tell whether it was used. With no text in the box, Escape closes the dialog.
   * @param {KeyPress} press
   * @param {boolean} isInBox Whether the text box has the focus.
   */
  handleKey(press, isInBox) {
    if (press.name !== "escape" || this.form.text) return this.picker.handleKey(press, isInBox);
    if (!press.isRepeat && this.picker.requestLeave(press.time)) this.close();
    return true;
  }

  /**
   * Remove the row's label and close the dialog, unless the click came too soon to be meant.
   * @param {number} time When the button was pressed.
   */
  clearLabel(time) {
    if (this.picker.gate.admit(time)) this.steps.enqueue(() => this.#saveAndClose(null));
  }

  /** Mark the dialog as closed, so that the view removes it and nothing more is saved. */
  close() {
    this.isClosed = true;
    this.notify();
  }

  /** Fetch the row and show it, with the suggestion unless it has changed since it was listed. */
  async #loadCard() {
    const card = await this.job.api.fetchCard(this.row, null);
    const isUnchanged = card.stamp === this.#listedRow.stamp;
    if (isUnchanged && this.#suggestion !== null) {
      this.form.showCard({ ...card, guess: wrapAsPrediction(this.#suggestion) });
    } else {
      this.form.showCard(card);
    }
  }

  /**
   * Save the row with `value`, and then close the dialog. Do nothing if it is closed already.
   * @param {T.Value | null} value Null removes the row's label.
   */
  async #saveAndClose(value) {
    const { card } = this.form;
    if (!card || this.isClosed) return;
    await this.#saveValue(card, value);
    this.close();
  }

  /**
   * Show why a request failed, give back the typed text, and show any change made elsewhere.
   * @param {unknown} error
   */
  #handleFailure(error) {
    const { card } = this.form;
    const [conflict] = getConflicts(error);
    this.picker.recoverFromFailure();
    if (card) this.form.showCard(conflict ? { ...card, ...conflict, guess: null } : card);
    this.errorMessage = getErrorMessage(error);
    if (this.isClosed) this.job.alerts.reportFailure(error);
  }
}

/**
 * Return a prediction of `value` that has no confidence, interval or probabilities.
 * @param {T.Value} value
 * @returns {T.CardGuess}
 */
function wrapAsPrediction(value) {
  return { value, confidence: null, lower: null, upper: null, chances: [], learnedFrom: 0 };
}
