// The rows that were answered in this tab, and how to undo each answer. Both outlast a reload.

/** @import * as T from "#types" */

/** @typedef {{ row: number, picked: T.Picked }} Visit */

/**
 * @typedef {object} Undo
 * @property {Visit} visit
 * @property {T.Change} change It puts the row back as it was.
 * @property {number} before The stamp that the row had then.
 * @property {T.Value | null} saved What the row was given. Null is a skip.
 * @property {boolean} isNew Whether the answer put the row on the trail.
 */

/** The lists are written after every label, so their length is bounded. */
const MOST_KEPT = 1000;

export class History {
  /** @type {Visit[]} */
  trail;
  /** @type {Undo[]} */
  undos;
  #storage;

  /** @param {{ read(): string | null, write(text: string): void }} storage */
  constructor(storage) {
    const saved = JSON.parse(storage.read() ?? "{}");
    this.trail = saved.trail ?? [];
    this.undos = saved.undos ?? [];
    this.#storage = storage;
  }

  /** @param {Undo} undo */
  record(undo) {
    this.undos = [...this.undos, undo].slice(-MOST_KEPT);
    if (undo.isNew) this.trail = [...this.trail, undo.visit].slice(-MOST_KEPT);
    this.#store();
  }

  /**
   * Drop the last answer, which has been undone.
   * @param {T.Saved} restored Its row as it is now.
   */
  recordUndone(restored) {
    const undone = this.undos.pop();
    const earlier = this.undos.filter(({ change }) => change.row === restored.row).at(-1);
    // Unless the row was changed elsewhere in between, it is now as that earlier answer left it.
    if (earlier && earlier.change.stamp === undone?.before) earlier.change.stamp = restored.stamp;
    if (undone?.isNew && this.trail.at(-1)?.row === restored.row) this.trail.pop();
    this.#store();
  }

  /** Drop the last answer, which can no longer be undone. */
  dropLast() {
    this.undos.pop();
    this.#store();
  }

  /**
   * Return how many steps back a row lies, or 0 if it is not on the trail.
   * @param {number} row
   */
  stepsBackTo(row) {
    const place = this.trail.map((visit) => visit.row).lastIndexOf(row);
    return place < 0 ? 0 : this.trail.length - place;
  }

  #store() {
    this.#storage.write(JSON.stringify({ trail: this.trail, undos: this.undos }));
  }
}
