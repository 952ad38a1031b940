// Data that the server derives from the model, kept fresh while a view shows it.

import { Observable } from "./observable.js";

/** @import { Job } from "./job.js" */

/**
 * The reply of one route, which is fetched again whenever the labels or the model have changed.
 * @template Data
 */
export class LiveResource extends Observable {
  /** @type {Data | null} The latest reply, or null until one has arrived. */
  data = null;
  #job;
  #fetchData;
  #isLoading = false;
  /** @type {number | null} The job's version for `data`, or null if the model was behind. */
  #dataVersion = null;

  /**
   * @param {Job} job
   * @param {() => Promise<Data>} fetchData
   * @param {AbortSignal} signal Stops the updates.
   */
  constructor(job, fetchData, signal) {
    super();
    this.#job = job;
    this.#fetchData = fetchData;
    job.subscribe(() => this.#refreshIfStale(), signal);
    this.#refreshIfStale();
  }

  /** Tell the listeners that the job changed, and fetch the data again unless it is up to date. */
  async #refreshIfStale() {
    const { version, current: isModelCurrent } = this.#job.status;
    this.notify();
    const isUpToDate = isModelCurrent && version === this.#dataVersion;
    if (this.#isLoading || isUpToDate) return;
    this.#isLoading = true;
    try {
      this.data = await this.#fetchData();
      this.#dataVersion = isModelCurrent ? version : null;
    } catch (error) {
      this.#job.reportFetchFailure(error);
    }
    this.#isLoading = false;
    this.notify();
  }
}
