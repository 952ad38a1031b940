// Saving the accuracy that the user needs, and the tolerance for a numeric target.

import { Observable } from "./observable.js";

/** @import * as T from "#types" */
/** @import { Job } from "./job.js" */

/** A queue that saves changes of the goal and the tolerance in the order in which they are made. */
export class GoalSettings extends Observable {
  #job;
  #pendingCount = 0;
  /** @type {Promise<void>} */
  #lastRequest = Promise.resolve();

  /** @param {Job} job */
  constructor(job) {
    super();
    this.#job = job;
  }

  /** Tell whether a change is still being saved, so that the job's status does not show it yet. */
  get isSaving() {
    return this.#pendingCount > 0;
  }

  /**
   * Save a new accuracy goal.
   * @param {number} goal The share of the file that must be right, between 0 and 1.
   */
  setGoal(goal) {
    this.#enqueue(() => this.#job.api.setGoal({ goal }));
  }

  /**
   * Save the largest error with which a predicted number still counts as right.
   * @param {number | null} tolerance Null restores the default.
   */
  setTolerance(tolerance) {
    this.#enqueue(() => this.#job.api.setTolerance({ tolerance }));
  }

  /**
   * Send a request once the earlier ones are answered, so that the last choice is the one kept.
   * @param {() => Promise<T.Status>} sendRequest
   */
  #enqueue(sendRequest) {
    this.#pendingCount += 1;
    this.#lastRequest = this.#lastRequest
      .then(async () => {
        const status = await sendRequest();
        this.#job.setStatus(status);
      })
      .catch((error) => this.#job.alerts.reportFailure(error))
      .finally(() => {
        this.#pendingCount -= 1;
        this.notify();
      });
  }
}
