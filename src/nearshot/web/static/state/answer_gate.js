// Refusing input that cannot have been meant for the row on screen, and telling the user why.

/** @import { AnswerForm } from "./answer_form.js" */
/** @import { PaceGuard } from "./pace.js" */

const TOO_SOON_NOTE = "That came too quickly to be meant for this row, so it was not used.";
const MISSING_IMAGE_NOTE =
  "The picture did not load, so this row takes no label. Reload, or skip it.";
const UNSAVED_NOTE =
  "This row is not saved. Press Enter to save it, or ask once more to leave it so.";

/** The checks that a key or a click must pass before it saves, ticks or discards anything. */
export class AnswerGate {
  #form;
  #pace;

  /**
   * @param {AnswerForm} form
   * @param {PaceGuard} pace
   */
  constructor(form, pace) {
    this.#form = form;
    this.#pace = pace;
  }

  /**
   * Tell whether an answer came late enough for the row to have been read. If not, show a note.
   * @param {number} time When the answer was given.
   * @param {{ isImplicit?: boolean }} options `isImplicit` marks an answer that names no value, and
   *   so may be the previous key pressed twice.
   */
  admit(time, { isImplicit = false } = {}) {
    const form = this.#form;
    const isInTime = this.#pace.admit(time, { isImplicit });
    if (isInTime && form.card !== null) {
      form.showNote("");
      return true;
    }
    if (form.text) form.focusRequest = "selection";
    // A note that is there already says what to do next, so it stays.
    form.showNote(form.note || TOO_SOON_NOTE);
    return false;
  }

  /**
   * Tell whether a value counts: it must pass `admit`, and any image of the row must have loaded.
   * @param {number} time When the value was given.
   * @param {{ isImplicit?: boolean }} options As for `admit`.
   */
  admitValue(time, { isImplicit = false } = {}) {
    if (!this.admit(time, { isImplicit })) return false;
    if (this.#form.isImageMissing) {
      this.#form.showNote(MISSING_IMAGE_NOTE);
      return false;
    }
    return true;
  }

  /**
   * Tell whether the choice of a class counts. A refused tick puts the other ticks in doubt.
   * @param {number} time When the class was chosen.
   */
  admitChoice(time) {
    const isAdmitted = this.admitValue(time);
    if (!isAdmitted && this.#form.entry === "several") this.#form.areTicksInDoubt = true;
    return isAdmitted;
  }

  /**
   * Tell whether the user may leave the row. Unsaved work takes a warning, and a second request.
   * @param {number} time When the user asked to leave.
   */
  admitLeaving(time) {
    const form = this.#form;
    if (!form.hasUnsavedWork) return true;
    if (form.hasWarnedOfUnsavedWork) return this.#pace.admit(time);
    form.hasWarnedOfUnsavedWork = true;
    this.askToConfirm(UNSAVED_NOTE, time);
    return false;
  }

  /**
   * Show a note that asks the user to repeat an action, and let no double press count as that.
   * @param {string} note
   * @param {number} time When the action was first asked for.
   */
  askToConfirm(note, time) {
    this.#pace.markRefused(time);
    this.#form.showNote(note);
  }
}
