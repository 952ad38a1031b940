// Sending a picker's answers to be saved, without losing typed text if a request fails.

/** @import * as T from "#types" */
/** @import { AnswerForm } from "./answer_form.js" */
/** @import { DigitRun } from "./digit_run.js" */
/** @import { Job } from "./job.js" */
/** @import { StepQueue } from "./steps.js" */

/**
 * The functions through which a picker's owner, the Label view or Review's dialog, saves answers.
 * @typedef {object} SaveHandlers
 * @property {(value: T.Value) => Promise<void>} save Saves the row on screen with a value.
 * @property {() => Promise<void>} [undoSave] Takes back the last save. Without it, the save for a
 *   digit key waits until no more keys can follow.
 */

/** The sender of a picker's requests. It empties the box for each, and refills it on a failure. */
export class AnswerSender {
  /** Whether a value that was passed to `save` is being saved at this moment. */
  isSaving = false;
  #job;
  #steps;
  #form;
  #handlers;
  /** What the box held when the request that is under way was made. */
  #sentText = "";

  /**
   * @param {Job} job
   * @param {StepQueue} steps
   * @param {AnswerForm} form
   * @param {SaveHandlers} handlers
   */
  constructor(job, steps, form, handlers) {
    this.#job = job;
    this.#steps = steps;
    this.#form = form;
    this.#handlers = handlers;
  }

  /**
   * Empty the box, and queue a step that saves the row with `value`.
   * @param {T.Value} value
   */
  save(value) {
    this.#send(async () => {
      this.isSaving = true;
      try {
        await this.#handlers.save(value);
      } finally {
        this.isSaving = false;
      }
    });
  }

  /**
   * Save the class that a digit key chose, and return a function that cancels or undoes that save.
   *
   * If the owner can undo a save, it is made at once. Otherwise it waits until `run` is over.
   * @param {string} name The class's name.
   * @param {DigitRun} run The run that the digit began.
   * @returns {() => void}
   */
  saveRevocably(name, run) {
    const { save, undoSave } = this.#handlers;
    let isRevoked = false;
    let isSaved = false;
    if (!undoSave) this.#form.note = `Saving “${name}”…`;
    this.#send(async () => {
      if (!undoSave) await run.waitUntilOver(this.#job.clock);
      if (isRevoked) return;
      await save(name);
      isSaved = true;
    });
    return () => {
      isRevoked = true;
      this.#steps.enqueue(async () => {
        if (isSaved && undoSave) await undoSave();
      });
    };
  }

  /**
   * Add the typed text as a class. Then tick it if a row takes several labels, or else save it.
   * @param {string | undefined} after For a level, the level just below it, or "" for the lowest.
   */
  addTypedClass(after) {
    const form = this.#form;
    const name = form.trimmedText;
    this.#send(async () => {
      const storedName = await this.#job.changeClass({ action: "add", name, after });
      if (form.entry === "several") {
        form.ticks.add(storedName);
        form.arrangeChoices();
      } else {
        await this.#handlers.save(storedName);
      }
    });
  }

  /**
   * Put the text of a request that failed back in the box, selected, and clear the note.
   *
   * If other text has been typed since, that stays. It is marked as in doubt, since it was
   * probably meant for the next row.
   */
  restoreSentText() {
    const form = this.#form;
    form.note = "";
    form.isTextInDoubt = form.text !== "";
    if (!form.text && this.#sentText) {
      form.text = this.#sentText;
      form.wasBoxEmptied = false;
      form.focusRequest = "selection";
    }
    this.#sentText = "";
  }

  /**
   * Empty the box for the next row's text and queue `request`, keeping the text until it succeeds.
   * @param {() => Promise<void>} request
   */
  #send(request) {
    this.#sentText = this.#form.text;
    this.#form.clearText();
    this.#steps.enqueue(async () => {
      await request();
      this.#sentText = "";
    });
  }
}
