// The accuracy that the person needs, and the tolerance for a number.

import { Observable } from "./observable.js";

/** @import * as T from "#types" */
/** @import { Job } from "./job.js" */

export class Aims extends Observable {
  #job;
  #unanswered = 0;
  /** @type {Promise<void>} */
  #last = Promise.resolve();

  /** @param {Job} job */
  constructor(job) {
    super();
    this.#job = job;
  }

  /** Whether the job's status does not yet show all that was chosen here. */
  get isSaving() {
    return this.#unanswered > 0;
  }

  /** @param {number} goal */
  setGoal(goal) {
    this.#send(() => this.#job.api.setGoal({ goal }));
  }

  /** @param {number | null} tolerance Null is the usual one. */
  setTolerance(tolerance) {
    this.#send(() => this.#job.api.setTolerance({ tolerance }));
  }

  /**
   * Send a request after the earlier ones, so that the last choice is the one that counts.
   * @param {() => Promise<T.Status>} request
   */
  #send(request) {
    this.#unanswered += 1;
    this.#last = this.#last
      .then(async () => this.#job.setStatus(await request()))
      .catch((error) => this.#job.alerts.report(error))
      .finally(() => {
        this.#unanswered -= 1;
        this.notify();
      });
  }
}
