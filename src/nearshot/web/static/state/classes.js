// The state of the Classes view.

import { Observable } from "./observable.js";

/** @import * as T from "#types" */
/** @import { Job } from "./job.js" */

/**
 * The content of the form that adds a class.
 * @typedef {object} ClassDraft
 * @property {string} name
 * @property {string} description
 * @property {string | null} after The level just below the new one: "" if the new one is the
 *   lowest, and null if no position has been chosen.
 */

/** @type {ClassDraft} */
const EMPTY_DRAFT = { name: "", description: "", after: null };

/** The class that is being added in the Classes view, and the actions that change the list. */
export class ClassesState extends Observable {
  draft = EMPTY_DRAFT;
  /** Whether a level is being moved or a class restored, so that the list is about to change. */
  #isRearranging = false;

  /** @param {Job} job */
  constructor(job) {
    super();
    this.job = job;
  }

  /** Tell whether a new class needs a position, because the user orders the levels. */
  get needsPosition() {
    return this.job.status.order === "chosen" && this.job.classNames.length > 0;
  }

  /**
   * Overwrite some fields of the class that is being added.
   * @param {Partial<ClassDraft>} fields
   */
  updateDraft(fields) {
    this.draft = { ...this.draft, ...fields };
    this.notify();
  }

  /**
   * Save the draft as a new class, unless its name is blank.
   *
   * The form is emptied at once, so that a second click adds nothing. After a failure the draft is
   * put back, unless something else has been typed meanwhile.
   */
  async submitDraft() {
    const { draft } = this;
    if (!draft.name.trim()) return;
    this.updateDraft(EMPTY_DRAFT);
    try {
      await this.job.changeClass({ action: "add", ...draft });
    } catch (error) {
      if (!this.draft.name && !this.draft.description) this.updateDraft(draft);
      this.job.alerts.reportFailure(error);
    }
  }

  /**
   * Move a level one position along the scale, unless it is at that end already.
   * @param {string} name
   * @param {1 | -1} step 1 moves it higher, and -1 lower.
   */
  moveLevel(name, step) {
    const levels = this.job.classNames;
    const otherLevels = levels.filter((level) => level !== name);
    const newIndex = levels.indexOf(name) + step;
    const after = ["", ...otherLevels][newIndex];
    if (after !== undefined) this.#rearrange({ action: "move", name, after });
  }

  /**
   * Undo the merge or the removal of a class.
   * @param {string} name
   */
  restoreClass(name) {
    this.#rearrange({ action: "restore", name });
  }

  /**
   * Save a move or a restoration, unless another is still being saved.
   * @param {T.ClassChange} change
   */
  async #rearrange(change) {
    if (this.#isRearranging) return;
    this.#isRearranging = true;
    await this.job.changeClass(change).catch((error) => this.job.alerts.reportFailure(error));
    this.#isRearranging = false;
    this.notify();
  }
}
