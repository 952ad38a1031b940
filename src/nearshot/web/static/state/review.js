// The Review view's state: a page of rows, the ticks on them, and the changes being saved.
//
// A tick holds its row as it was shown. So it outlasts every refresh, filter and page, and
// confirms the very value that the person saw.

import { rowNames } from "../formatting.js";
import { Refused } from "./api.js";
import { Correction } from "./correction.js";
import { undoing } from "./job.js";
import { Listing } from "./listing.js";
import { Observable } from "./observable.js";
import { READING_MS, REPEAT_MS } from "./pace.js";

/** @import * as T from "#types" */
/** @import { Job } from "./job.js" */

/** @typedef {{ before: T.Saved, change: T.Change }} Edit */

/**
 * Return a row's label or else its guess.
 * @param {T.ListedRow} row
 */
export const shownValue = (row) => row.value ?? row.guess?.value ?? null;

/**
 * Return the value that is suggested in place of a row's label, until the label is checked.
 * @param {T.ListedRow} row
 */
export const suggestionFor = (row) =>
  row.action === "label" && row.value !== null ? row.suggestion : null;

export class ReviewState extends Observable {
  /** @type {Map<number, T.ListedRow>} */
  ticks = new Map();
  /** @type {Set<number>} */
  saving = new Set();
  /** @type {Edit[]} They would undo the last save. */
  undos = [];
  /** @type {Correction | null} */
  correction = null;
  /** @type {Map<number, T.Saved>} What saves and conflicts have told of rows. A list may be older. */
  #known = new Map();
  #savedAt = -Infinity;

  /** @param {Job} job */
  constructor(job) {
    super();
    this.job = job;
    /** @type {Listing} */
    this.listing = new Listing(job, () => this.#isInUse());
    this.listing.subscribe(() => {
      this.#dropOutdatedTicks();
      this.notify();
    });
  }

  /** The page's rows, as they are shown. */
  get rows() {
    const listed = this.listing.page?.rows ?? [];
    return listed.map((row) => this.ticks.get(row.row) ?? this.#latest(row));
  }

  /** The ticked rows whose labels look wrong. */
  get tickedSuspects() {
    return this.#ticked().filter((row) => suggestionFor(row) !== null);
  }

  /** The other ticked rows. */
  get tickedOthers() {
    return this.#ticked().filter((row) => suggestionFor(row) === null);
  }

  /** Whether closing the tab would lose something. */
  get hasUnsavedWork() {
    return this.ticks.size > 0 || Boolean(this.correction?.picker.hasWork);
  }

  /**
   * Tick or untick some rows of the page.
   * @param {number[]} rows
   * @param {boolean} isOn
   * @param {number} at
   */
  tick(rows, isOn, at) {
    // The click was on its way to the row that stood there before.
    if (isOn && at - this.listing.refreshedAt < REPEAT_MS) {
      this.job.alerts.report("New guesses had only just come in, so nothing was ticked.");
      this.notify();
      return;
    }
    for (const row of this.rows.filter((one) => rows.includes(one.row))) {
      if (!isOn) this.ticks.delete(row.row);
      else if (shownValue(row) !== null && !this.saving.has(row.row)) this.ticks.set(row.row, row);
    }
    this.notify();
  }

  clearTicks() {
    this.ticks.clear();
    this.notify();
  }

  /**
   * Save each of these rows with the value that it shows.
   * @param {T.ListedRow[]} rows
   * @param {number} at
   */
  confirm(rows, at) {
    this.#saveShown(rows, shownValue, at);
  }

  /**
   * Save each of these rows with the value that is suggested for it.
   * @param {T.ListedRow[]} rows
   * @param {number} at
   */
  acceptSuggestions(rows, at) {
    this.#saveShown(rows, suggestionFor, at);
  }

  /** @param {number} at */
  undo(at) {
    // The button appears where the pointer may be, so a double click must not reach it.
    if (this.saving.size || !this.undos.length || at - this.#savedAt < READING_MS) return;
    this.#save(this.undos, true).catch((error) => this.job.alerts.report(error));
  }

  /**
   * Open a row, to give it any value.
   * @param {number} number
   * @param {number} at
   */
  correct(number, at) {
    const row = this.rows.find((one) => one.row === number);
    // The focus comes back to this button when a row is saved, and a second Enter may follow.
    if (!row || this.correction || at - this.#savedAt < READING_MS) return;
    const correction = new Correction(this.job, row, suggestionFor(row), (before, value) =>
      this.#save([editOf({ ...before, guess: before.guess ?? row.guess }, value)], false),
    );
    correction.subscribe(() => {
      if (!correction.isClosed || this.correction !== correction) return;
      this.correction = null;
      this.notify();
    });
    this.correction = correction;
    this.notify();
  }

  /**
   * @param {T.ListedRow[]} rows
   * @param {(row: T.ListedRow) => T.Value | null} valueOf
   * @param {number} at
   */
  #saveShown(rows, valueOf, at) {
    const unsent = rows.filter((row) => !this.saving.has(row.row) && valueOf(row) !== null);
    if (!unsent.length) return;
    if (at - this.listing.shownAt < READING_MS) {
      this.job.alerts.report("The list had only just changed, so nothing was saved. Look again.");
      return;
    }
    const edits = unsent.map((row) => editOf(row, valueOf(row)));
    this.#save(edits, false).catch((error) => this.job.alerts.report(error));
  }

  /**
   * Save some edits. The list stays as it is, so that no row moves away under the pointer.
   * @param {Edit[]} edits
   * @param {boolean} isUndo
   */
  async #save(edits, isUndo) {
    for (const { change } of edits) this.saving.add(change.row);
    this.listing.hold();
    this.notify();
    try {
      const { saved } = await this.job.save(edits.map(({ change }) => change));
      this.#learn(saved);
      this.#savedAt = this.job.clock.now();
      /** @type {(edit: Edit, place: number) => Edit} */
      const reverse = ({ before }, place) => ({
        before: saved[place],
        change: undoing(before, saved[place]),
      });
      this.undos = isUndo ? [] : edits.map(reverse);
    } catch (error) {
      throw error instanceof Refused && error.changed.length ? this.#explained(error) : error;
    } finally {
      for (const { change } of edits) this.saving.delete(change.row);
      this.notify();
    }
  }

  /**
   * Show what some rows have got elsewhere, and return what to say.
   * @param {Refused} conflict
   */
  #explained({ changed }) {
    const rows = changed.map(({ row }) => row);
    this.#learn(changed);
    this.undos = this.undos.filter(({ change }) => !rows.includes(change.row));
    const what = `${rowNames(rows)} ${rows.length === 1 ? "was" : "were"} changed elsewhere`;
    const ticks = this.ticks.size ? " The other rows are still ticked." : "";
    return new Refused(`${what}, so nothing was saved.${ticks}`, changed);
  }

  /** @param {T.Saved[]} entries */
  #learn(entries) {
    for (const entry of entries) {
      if (entry.stamp >= (this.#known.get(entry.row)?.stamp ?? 0))
        this.#known.set(entry.row, entry);
      this.ticks.delete(entry.row);
    }
  }

  /**
   * @param {T.ListedRow} row
   * @returns {T.ListedRow}
   */
  #latest(row) {
    const known = this.#known.get(row.row);
    if (!known || known.stamp <= row.stamp) return row;
    const isSameLabel = JSON.stringify(known.value) === JSON.stringify(row.value);
    return { ...row, ...known, suggestion: isSameLabel ? row.suggestion : null };
  }

  #ticked() {
    return [...this.ticks.values()].filter(({ row }) => !this.saving.has(row));
  }

  #isInUse() {
    return this.ticks.size > 0 || this.correction !== null;
  }

  /** Untick the rows that were changed elsewhere, or whose class is gone, and say so. */
  #dropOutdatedTicks() {
    const stamps = new Map(this.listing.page?.rows.map(({ row, stamp }) => [row, stamp]));
    const names = this.job.classNames;
    const outdated = this.#ticked().filter((row) => {
      const labels = [shownValue(row)].flat().filter((one) => typeof one === "string");
      return (stamps.get(row.row) ?? 0) > row.stamp || labels.some((one) => !names.includes(one));
    });
    if (!outdated.length) return;
    for (const { row } of outdated) this.ticks.delete(row);
    const which = rowNames(outdated.map(({ row }) => row));
    this.job.alerts.report(`${which} changed after you ticked, so the tick is off.`);
  }
}

/**
 * Return the edit that gives a row a value or, with null, takes its label off.
 * @param {T.Saved & { guess: T.Guess | null }} before
 * @param {T.Value | null} value
 * @returns {Edit}
 */
function editOf(before, value) {
  const { row, stamp } = before;
  if (value === null) return { before, change: { row, stamp, action: "clear" } };
  if (before.value !== null) {
    return { before, change: { row, stamp, action: "check", value, picked: before.picked } };
  }
  /** @param {T.Value | undefined} one */
  const spelled = (one) => JSON.stringify([one].flat().map(String).sort());
  const picked = spelled(value) === spelled(before.guess?.value) ? "confirmed" : "corrected";
  return { before, change: { row, stamp, action: "label", value, picked } };
}
