// The labelling job as every view sees it.

import { NoReplyError } from "./api.js";
import { Observable } from "./observable.js";
import { sleep } from "./sleep.js";

/** @import * as T from "#types" */
/** @import { Alerts } from "./alerts.js" */
/** @import { Api } from "./api.js" */

const POLL_INTERVAL_MS = 1000;

/** The latest status of the server's labelling job, and the requests that change it. */
export class Job extends Observable {
  /**
   * Wait until the server answers, and return a job that polls its status from then on.
   * @param {Api} api
   * @param {T.Clock} clock
   * @param {Alerts} alerts
   */
  static async connect(api, clock, alerts) {
    let status = await api.fetchStatus().catch(() => null);
    while (!status) {
      await sleep(clock, POLL_INTERVAL_MS);
      status = await api.fetchStatus().catch(() => null);
    }
    const job = new Job(api, clock, alerts, status);
    job.#pollStatus();
    return job;
  }

  /**
   * @param {Api} api
   * @param {T.Clock} clock
   * @param {Alerts} alerts
   * @param {T.Status} status
   */
  constructor(api, clock, alerts, status) {
    super();
    this.api = api;
    this.clock = clock;
    this.alerts = alerts;
    this.status = status;
    this.setStatus(status);
  }

  /** Return a new array of the names of the classes, in the server's order. */
  get classNames() {
    return this.status.classes.map(({ name }) => name);
  }

  /**
   * Adopt a status from the server and show its warnings, unless a later one has arrived first.
   * @param {T.Status} status
   */
  setStatus(status) {
    if (status.serial < this.status.serial) return;
    this.status = status;
    this.alerts.set("model", status.problem);
    for (const warning of status.warnings) this.alerts.showOnce(warning);
    this.notify();
  }

  /**
   * Save changes to the labels of rows, all or none, and return the server's reply.
   * @param {T.Change[]} changes
   * @param {{ withNextCard?: boolean }} options `withNextCard` asks for the next row to label in
   *   the same reply.
   */
  async saveLabels(changes, { withNextCard = false } = {}) {
    const reply = await this.api.saveLabels({ changes, next: withNextCard });
    this.alerts.clearFailure();
    this.setStatus(reply.status);
    return reply;
  }

  /**
   * Save a change to the classes. Return an added class's name as it was stored, or else "".
   * @param {T.ClassChange} change
   */
  async changeClass(change) {
    const { added, status } = await this.api.changeClass(change);
    this.alerts.clearFailure();
    this.setStatus(status);
    return added ?? "";
  }

  /**
   * Show why something could not be fetched, unless no reply came, which has its own message.
   * @param {unknown} error
   */
  reportFetchFailure(error) {
    if (!(error instanceof NoReplyError)) this.alerts.reportFailure(error);
  }

  /** Fetch the status at intervals for as long as the page is open, whatever requests fail. */
  async #pollStatus() {
    while (true) {
      await sleep(this.clock, POLL_INTERVAL_MS);
      const status = await this.api.fetchStatus().catch(() => null);
      if (status) this.setStatus(status);
    }
  }
}

/**
 * Build the change that takes a row from its state `after` a save back to its state `before`.
 * @param {T.Saved} before
 * @param {T.Saved} after
 * @returns {T.Change}
 */
export function buildUndoChange(before, after) {
  const { row, action, value } = before;
  const picked = action === "clear" ? null : before.picked;
  return { row, stamp: after.stamp, action, value, picked };
}
