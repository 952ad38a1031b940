// The Classes view's state: the class being added, and the changes being saved.

import { Observable } from "./observable.js";

/** @import * as T from "#types" */
/** @import { Job } from "./job.js" */

/** @typedef {{ name: string, description: string, after: string | null }} Draft */

/** @type {Draft} */
const EMPTY = { name: "", description: "", after: null };

export class ClassesState extends Observable {
  draft = EMPTY;
  /** Whether a level is being moved or a class brought back. The list is then about to change. */
  isRearranging = false;

  /** @param {Job} job */
  constructor(job) {
    super();
    this.job = job;
  }

  /** Whether a new class is a level in words, whose place must be given. */
  get needsPlace() {
    return this.job.status.order === "chosen" && this.job.classNames.length > 0;
  }

  /** @param {Partial<Draft>} change */
  edit(change) {
    this.draft = { ...this.draft, ...change };
    this.notify();
  }

  /** Add the class. The form is emptied at once, so a second click adds nothing. */
  async add() {
    const { draft } = this;
    if (!draft.name.trim()) return;
    this.edit(EMPTY);
    try {
      await this.job.changeClass({ action: "add", ...draft });
    } catch (error) {
      if (!this.draft.name && !this.draft.description) this.edit(draft);
      this.job.alerts.report(error);
    }
  }

  /**
   * Move a level one place up or down the scale.
   * @param {string} name
   * @param {1 | -1} step
   */
  move(name, step) {
    const names = this.job.classNames;
    const others = ["", ...names.filter((one) => one !== name)];
    const after = others[names.indexOf(name) + step];
    if (after !== undefined) this.#rearrange({ action: "move", name, after });
  }

  /**
   * Undo the merge or the removal of a class.
   * @param {string} name
   */
  restore(name) {
    this.#rearrange({ action: "restore", name });
  }

  /** @param {T.ClassChange} change */
  async #rearrange(change) {
    if (this.isRearranging) return;
    this.isRearranging = true;
    await this.job.changeClass(change).catch((error) => this.job.alerts.report(error));
    this.isRearranging = false;
    this.notify();
  }
}
