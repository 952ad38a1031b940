// The state of the Review view.
//
// A tick holds a copy of its row as it was shown. So it survives every refresh, filter and page,
// and confirms the very value that the user saw.

import { formatRowList } from "../formatting.js";
import { getConflicts, RefusedError } from "./api.js";
import { Correction } from "./correction.js";
import { buildUndoChange } from "./job.js";
import { Listing } from "./listing.js";
import { Observable } from "./observable.js";
import { MIN_READING_MS, REPEAT_MS } from "./pace.js";
import { LoadedPictures } from "./pictures.js";

/** @import * as T from "#types" */
/** @import { Job } from "./job.js" */

/**
 * A change to one row, with the row's state before it, from which an undo can be built.
 * @typedef {{ before: T.Saved, change: T.Change }} Edit
 */

/**
 * Return a row's label or else its predicted value, or null if it has neither.
 * @param {T.ListedRow} listedRow
 */
export function getShownValue(listedRow) {
  return listedRow.value ?? listedRow.guess?.value ?? null;
}

/**
 * Return the value that the model suggests in place of a label that looks wrong, or else null.
 *
 * A label that the user has checked gets no suggestion.
 * @param {T.ListedRow} listedRow
 */
export function getSuggestion(listedRow) {
  const hasUncheckedLabel = listedRow.action === "label" && listedRow.value !== null;
  return hasUncheckedLabel ? listedRow.suggestion : null;
}

/** The page of rows in the Review view, the ticks on them, and the changes that are being saved. */
export class ReviewState extends Observable {
  /** @type {Map<number, T.ListedRow>} Each ticked row, on any page, as it was when ticked. */
  ticks = new Map();
  /** @type {Set<number>} */
  rowsBeingSaved = new Set();
  /** @type {Edit[]} The edits that would undo the last save. */
  undoEdits = [];
  /** @type {Correction | null} The row that is open in the dialog, if any. */
  correction = null;
  /** @type {Map<number, T.Saved>} Rows as saves and conflicts told of them. Pages may lag. */
  #reportedStates = new Map();
  #lastSavedAt = -Infinity;

  /** @param {Job} job */
  constructor(job) {
    super();
    this.job = job;
    this.pictures = new LoadedPictures(job);
    this.pictures.subscribe(() => this.notify());
    /** @type {Listing} */
    this.listing = new Listing(job, () => this.#isInUse());
    this.listing.subscribe(() => {
      this.#dropOutdatedTicks();
      this.notify();
    });
  }

  /** Return the page's rows: ticked ones as they were when ticked, and others at their latest. */
  get rows() {
    const pageRows = this.listing.page?.rows ?? [];
    return pageRows.map(
      (listedRow) => this.ticks.get(listedRow.row) ?? this.#applyReportedState(listedRow),
    );
  }

  /** Return the ticked rows whose labels look wrong, except those that are being saved. */
  get tickedSuspects() {
    return this.#listUnsentTicks().filter((listedRow) => getSuggestion(listedRow) !== null);
  }

  /** Return the ticked rows that have no suspect label, except those that are being saved. */
  get tickedNonSuspects() {
    return this.#listUnsentTicks().filter((listedRow) => getSuggestion(listedRow) === null);
  }

  /** Tell whether closing the tab would lose ticks, or unsaved input in the dialog. */
  get hasUnsavedWork() {
    return this.ticks.size > 0 || Boolean(this.correction?.form.hasUnsavedWork);
  }

  /**
   * Tell whether a row may take a tick: it has a value, it can be seen, and it is not being saved.
   * @param {T.ListedRow} listedRow
   */
  canTick(listedRow) {
    const { row } = listedRow;
    const hasValue = getShownValue(listedRow) !== null;
    return hasValue && this.pictures.canSee(row) && !this.rowsBeingSaved.has(row);
  }

  /**
   * Tick or untick some rows of the page. Say so if any is left out for want of its picture.
   * @param {number[]} rows
   * @param {boolean} isTicked
   * @param {number} time When the checkbox was clicked.
   */
  setTicked(rows, isTicked, time) {
    // Just after an automatic refresh, the click was meant for the row that stood there before.
    if (isTicked && time - this.listing.autoRefreshedAt < REPEAT_MS) {
      this.job.alerts.reportFailure("New guesses had only just come in, so nothing was ticked.");
      this.notify();
      return;
    }
    const listedRows = this.rows.filter(({ row }) => rows.includes(row));
    for (const listedRow of listedRows) {
      if (!isTicked) this.ticks.delete(listedRow.row);
      else if (this.canTick(listedRow)) this.ticks.set(listedRow.row, listedRow);
    }
    if (isTicked) {
      const rowsWithValues = listedRows.filter((listedRow) => getShownValue(listedRow) !== null);
      this.pictures.reportUnseen(this.#listUnticked(rowsWithValues), "ticked");
    }
    this.notify();
  }

  /** Untick every row, on every page. */
  clearTicks() {
    this.ticks.clear();
    this.notify();
  }

  /**
   * Save each of `listedRows` with the label or the prediction that it shows.
   * @param {T.ListedRow[]} listedRows
   * @param {number} time When the button was pressed.
   */
  confirm(listedRows, time) {
    this.#saveListedRows(listedRows, getShownValue, time);
  }

  /**
   * Save each of `listedRows` with the value that is suggested in place of its label.
   * @param {T.ListedRow[]} listedRows
   * @param {number} time When the button was pressed.
   */
  acceptSuggestions(listedRows, time) {
    this.#saveListedRows(listedRows, getSuggestion, time);
  }

  /**
   * Undo the last save, unless a save is under way or has only just finished.
   * @param {number} time When the button was pressed.
   */
  undo(time) {
    if (this.rowsBeingSaved.size > 0 || this.undoEdits.length === 0) return;
    // The button appears where the pointer may be, so a double click must not reach it.
    if (this.#isJustAfterSave(time)) return;
    this.#saveEdits(this.undoEdits, { isUndo: true }).catch((error) => {
      this.job.alerts.reportFailure(error);
    });
  }

  /**
   * Open a row of the page in the dialog that can give it any value.
   * @param {number} row
   * @param {number} time When the button was pressed.
   */
  openCorrection(row, time) {
    const listedRow = this.rows.find((candidate) => candidate.row === row);
    if (!listedRow || this.correction) return;
    // The focus comes back to this button when a row is saved, and a second Enter may follow.
    if (this.#isJustAfterSave(time)) return;
    const suggestion = getSuggestion(listedRow);
    const correction = new Correction(this.job, listedRow, suggestion, (card, value) => {
      const before = { ...card, guess: card.guess ?? listedRow.guess };
      return this.#saveEdits([buildEdit(before, value)]);
    });
    correction.subscribe(() => {
      if (!correction.isClosed || this.correction !== correction) return;
      this.correction = null;
      this.notify();
    });
    this.correction = correction;
    this.notify();
  }

  /**
   * Tell whether input at `time` came too soon after the last save to be a reaction to it.
   * @param {number} time
   */
  #isJustAfterSave(time) {
    return time - this.#lastSavedAt < MIN_READING_MS;
  }

  /**
   * Save each row with the value that `getValue` gives it, unless the list has only just changed.
   * @param {T.ListedRow[]} listedRows Any that have no value, or are being saved, are left out.
   * @param {(listedRow: T.ListedRow) => T.Value | null} getValue
   * @param {number} time When the button was pressed.
   */
  #saveListedRows(listedRows, getValue, time) {
    const { alerts } = this.job;
    const rowsToSave = listedRows.filter(
      (listedRow) => !this.rowsBeingSaved.has(listedRow.row) && getValue(listedRow) !== null,
    );
    if (rowsToSave.length === 0) return;
    // A ticked row was seen when it was ticked.
    if (this.pictures.reportUnseen(this.#listUnticked(rowsToSave), "saved")) return;
    if (time - this.listing.changedAt < MIN_READING_MS) {
      alerts.reportFailure("The list had only just changed, so nothing was saved. Look again.");
      return;
    }
    const edits = rowsToSave.map((listedRow) => buildEdit(listedRow, getValue(listedRow)));
    this.#saveEdits(edits).catch((error) => alerts.reportFailure(error));
  }

  /**
   * Save some edits, all or none, and keep the edits that would undo them.
   *
   * The list is frozen, so that no row moves away under the pointer.
   * @param {Edit[]} edits
   * @param {{ isUndo?: boolean }} options An undo cannot itself be undone.
   */
  async #saveEdits(edits, { isUndo = false } = {}) {
    const changes = edits.map(({ change }) => change);
    for (const { row } of changes) this.rowsBeingSaved.add(row);
    this.listing.freeze();
    this.notify();
    try {
      const { saved } = await this.job.saveLabels(changes);
      this.#recordStatesAndUntick(saved);
      this.#lastSavedAt = this.job.clock.now();
      this.undoEdits = isUndo ? [] : edits.map((edit, index) => invertEdit(edit, saved[index]));
    } catch (error) {
      const conflicts = getConflicts(error);
      throw conflicts.length > 0 ? this.#handleConflicts(conflicts) : error;
    } finally {
      for (const { row } of changes) this.rowsBeingSaved.delete(row);
      this.notify();
    }
  }

  /**
   * Show the present labels of rows that were changed elsewhere, and return the error to report.
   *
   * Those rows lose their ticks, and drop out of the undo.
   * @param {T.Saved[]} conflicts The present state of each such row.
   */
  #handleConflicts(conflicts) {
    const rows = conflicts.map(({ row }) => row);
    this.#recordStatesAndUntick(conflicts);
    this.undoEdits = this.undoEdits.filter(({ change }) => !rows.includes(change.row));
    const cause = `${formatRowList(rows)} ${rows.length === 1 ? "was" : "were"} changed elsewhere`;
    const tickNote = this.ticks.size > 0 ? " The other rows are still ticked." : "";
    return new RefusedError(`${cause}, so nothing was saved.${tickNote}`, { conflicts });
  }

  /**
   * Remember the states that the server reported for some rows, and untick those rows.
   * @param {T.Saved[]} states Any that is older than one already remembered is not kept.
   */
  #recordStatesAndUntick(states) {
    for (const state of states) {
      const knownStamp = this.#reportedStates.get(state.row)?.stamp ?? 0;
      if (state.stamp >= knownStamp) this.#reportedStates.set(state.row, state);
      this.ticks.delete(state.row);
    }
  }

  /**
   * Return a row of the page, updated with any newer state that a save or a conflict has reported.
   * @param {T.ListedRow} listedRow
   * @returns {T.ListedRow}
   */
  #applyReportedState(listedRow) {
    const state = this.#reportedStates.get(listedRow.row);
    if (!state || state.stamp <= listedRow.stamp) return listedRow;
    const isSameLabel = JSON.stringify(state.value) === JSON.stringify(listedRow.value);
    return { ...listedRow, ...state, suggestion: isSameLabel ? listedRow.suggestion : null };
  }

  /**
   * List the indices of those of `listedRows` that have no tick.
   * @param {T.ListedRow[]} listedRows
   */
  #listUnticked(listedRows) {
    return listedRows.map(({ row }) => row).filter((row) => !this.ticks.has(row));
  }

  /** List the ticked rows, on any page, that are not being saved. */
  #listUnsentTicks() {
    return [...this.ticks.values()].filter(({ row }) => !this.rowsBeingSaved.has(row));
  }

  /** Tell whether the user is working on the rows: some are ticked, or the dialog is open. */
  #isInUse() {
    return this.ticks.size > 0 || this.correction !== null;
  }

  /** Untick the rows that were changed elsewhere or whose class is gone, and tell the user. */
  #dropOutdatedTicks() {
    const stampByRow = new Map(this.listing.page?.rows.map(({ row, stamp }) => [row, stamp]));
    const { classNames } = this.job;
    const outdatedTicks = this.#listUnsentTicks().filter((listedRow) => {
      const wasChanged = (stampByRow.get(listedRow.row) ?? 0) > listedRow.stamp;
      const labels = [getShownValue(listedRow)].flat().filter((value) => typeof value === "string");
      return wasChanged || labels.some((label) => !classNames.includes(label));
    });
    if (outdatedTicks.length === 0) return;
    const rows = outdatedTicks.map(({ row }) => row);
    for (const row of rows) this.ticks.delete(row);
    const message = `${formatRowList(rows)} changed after you ticked, so the tick is off.`;
    this.job.alerts.reportFailure(message);
  }
}

/**
 * Build the edit that gives a row a value.
 *
 * A row that has a label already is marked as checked. An unlabelled row is marked as confirmed or
 * corrected, by whether the value is its prediction.
 * @param {T.Saved & { guess: T.Guess | null }} before The row's present state.
 * @param {T.Value | null} value Null removes the row's label.
 * @returns {Edit}
 */
function buildEdit(before, value) {
  const { row, stamp } = before;
  if (value === null) return { before, change: { row, stamp, action: "clear" } };
  if (before.value !== null) {
    return { before, change: { row, stamp, action: "check", value, picked: before.picked } };
  }
  const isPrediction = toComparisonKey(value) === toComparisonKey(before.guess?.value);
  const picked = isPrediction ? "confirmed" : "corrected";
  return { before, change: { row, stamp, action: "label", value, picked } };
}

/**
 * Build the edit that undoes one which has been saved.
 * @param {Edit} edit
 * @param {T.Saved} after The row's state after the save.
 * @returns {Edit}
 */
function invertEdit({ before }, after) {
  return { before: after, change: buildUndoChange(before, after) };
}

/**
 * Return a string by which to compare values, ignoring the order of labels and that "3" is not 3.
 * @param {T.Value | undefined} value
 */
function toComparisonKey(value) {
  return JSON.stringify([value].flat().map(String).sort());
}
