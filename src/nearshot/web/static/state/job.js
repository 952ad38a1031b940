// What every view knows of the job, and the changes that renew it.

import { NoAnswer } from "./api.js";
import { Observable } from "./observable.js";

/** @import * as T from "#types" */
/** @import { Alerts } from "./alerts.js" */
/** @import { Api } from "./api.js" */

const POLL_MS = 1000;

export class Job extends Observable {
  /**
   * Connect to the server, for as long as that takes, and keep the status fresh from then on.
   * @param {Api} api
   * @param {T.Clock} clock
   * @param {Alerts} alerts
   */
  static async open(api, clock, alerts) {
    let status = await api.status().catch(() => null);
    while (!status) {
      await wait(clock, POLL_MS);
      status = await api.status().catch(() => null);
    }
    const job = new Job(api, clock, alerts, status);
    job.#poll();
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

  get classNames() {
    return this.status.classes.map(({ name }) => name);
  }

  /**
   * Take a status, unless a later one has overtaken it.
   * @param {T.Status} status
   */
  setStatus(status) {
    if (status.serial < this.status.serial) return;
    this.status = status;
    this.alerts.set("model", status.problem);
    for (const warning of status.warnings) this.alerts.tellOnce(warning);
    this.notify();
  }

  /**
   * Save changes to rows: all of them, or none.
   * @param {T.Change[]} changes
   * @param {boolean} next Whether the next row is to come in the same reply.
   */
  async save(changes, next = false) {
    const reply = await this.api.save({ changes, next });
    this.alerts.clearReport();
    this.setStatus(reply.status);
    return reply;
  }

  /**
   * Change the classes. If one is added, return its name as it was stored.
   * @param {T.ClassChange} change
   */
  async changeClass(change) {
    const { added, status } = await this.api.changeClass(change);
    this.alerts.clearReport();
    this.setStatus(status);
    return added ?? "";
  }

  /**
   * Say why something could not be fetched. A server that is gone has its own message.
   * @param {unknown} error
   */
  reportUnlessGone(error) {
    if (!(error instanceof NoAnswer)) this.alerts.report(error);
  }

  async #poll() {
    for (;;) {
      await wait(this.clock, POLL_MS);
      const status = await this.api.status().catch(() => null);
      if (status) this.setStatus(status);
    }
  }
}

/**
 * @param {T.Clock} clock
 * @param {number} delay
 * @returns {Promise<void>}
 */
export const wait = (clock, delay) => new Promise((resolve) => clock.after(delay, resolve));

/**
 * Return the change that would put a row back as it was.
 * @param {T.Saved} before
 * @param {T.Saved} after
 * @returns {T.Change}
 */
export function undoing({ row, action, value, picked }, after) {
  return { row, stamp: after.stamp, action, value, picked: action === "clear" ? null : picked };
}
