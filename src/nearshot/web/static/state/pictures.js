// Which pictures the Review view has been able to show, so that no label is saved unseen.

import { formatRowList } from "../formatting.js";
import { Observable } from "./observable.js";

/** @import { Job } from "./job.js" */

/** The rows whose pictures have loaded, as the view reports them. */
export class LoadedPictures extends Observable {
  #job;
  /** @type {Set<number>} */
  #loadedRows = new Set();

  /** @param {Job} job */
  constructor(job) {
    super();
    this.#job = job;
  }

  /**
   * Record that a row's picture has loaded.
   * @param {number} row
   */
  markLoaded(row) {
    this.#loadedRows.add(row);
    this.notify();
  }

  /**
   * Forget the pictures of rows that have left the screen, since they will have to load again.
   * @param {number[]} rows
   */
  forget(rows) {
    for (const row of rows) this.#loadedRows.delete(row);
  }

  /**
   * Tell whether the user can see a row. In a job without pictures, they always can.
   * @param {number} row
   */
  canSee(row) {
    return !this.#job.status.hasImages || this.#loadedRows.has(row);
  }

  /**
   * Tell the user which of `rows` cannot be seen, and return whether there are any.
   * @param {number[]} rows
   * @param {"ticked" | "saved"} action What is therefore not done to them.
   */
  reportUnseen(rows, action) {
    const unseenRows = rows.filter((row) => !this.canSee(row));
    if (unseenRows.length === 0) return false;
    const isOne = unseenRows.length === 1;
    const outcome = `${formatRowList(unseenRows)} ${isOne ? "was" : "were"} not ${action}`;
    const cause = isOne ? "its picture has" : "their pictures have";
    this.#job.alerts.reportFailure(`${outcome}, because ${cause} not loaded.`);
    return true;
  }
}
