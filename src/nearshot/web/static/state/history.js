// The record behind the Label view's Back and Undo.

/** @import * as T from "#types" */

/**
 * A row that was offered for labelling, and why it was picked.
 * @typedef {{ row: number, picked: T.Picked }} Visit
 */

/**
 * One saved answer, with what is needed to undo it.
 * @typedef {object} UndoEntry
 * @property {Visit} visit
 * @property {T.Change} change The change that puts the row back as it was.
 * @property {number} before The row's stamp before the answer.
 * @property {T.Value | null} saved The value that the row was given, or null for a skip.
 * @property {boolean} isNew Whether the answer added the row to the trail.
 */

/** Both lists are written to storage after every label, so their length is bounded. */
const MAX_ENTRIES = 1000;

/** The rows that were answered in this tab, and how to undo each answer. Both survive a reload. */
export class AnswerHistory {
  /** @type {Visit[]} The rows that Back goes through, oldest first. */
  trail;
  /** @type {UndoEntry[]} The answers that Undo takes back, oldest first. */
  undos;
  #storage;

  /** @param {T.TabStorage} storage */
  constructor(storage) {
    const stored = JSON.parse(storage.read() ?? "{}");
    this.trail = stored.trail ?? [];
    this.undos = stored.undos ?? [];
    this.#storage = storage;
  }

  /**
   * Record an answer that has just been saved, and add its row to the trail if it is new.
   * @param {UndoEntry} entry
   */
  recordAnswer(entry) {
    this.undos = [...this.undos, entry].slice(-MAX_ENTRIES);
    if (entry.isNew) this.trail = [...this.trail, entry.visit].slice(-MAX_ENTRIES);
    this.#persist();
  }

  /**
   * Forget the last answer, which has been undone, and take its row off the trail if it was new.
   * @param {T.Saved} restored The state of the answer's row after the undo.
   */
  recordUndo(restored) {
    const undone = this.undos.pop();
    const earlier = this.undos.filter(({ change }) => change.row === restored.row).at(-1);
    // Unless the row was changed elsewhere between the two answers, it is back as the earlier one
    // left it. That answer can then be undone too, but only under the row's new stamp.
    if (earlier && earlier.change.stamp === undone?.before) earlier.change.stamp = restored.stamp;
    if (undone?.isNew && this.trail.at(-1)?.row === restored.row) this.trail.pop();
    this.#persist();
  }

  /** Forget the last answer, which can no longer be undone. Its row stays on the trail. */
  dropLastUndo() {
    this.undos.pop();
    this.#persist();
  }

  /**
   * Count the presses of Back from a new row to `row`, or return 0 if it is not on the trail.
   * @param {number} row
   */
  countStepsBackTo(row) {
    const index = this.trail.map((visit) => visit.row).lastIndexOf(row);
    return index < 0 ? 0 : this.trail.length - index;
  }

  /** Write the trail and the undo entries to the tab's storage. */
  #persist() {
    this.#storage.write(JSON.stringify({ trail: this.trail, undos: this.undos }));
  }
}
