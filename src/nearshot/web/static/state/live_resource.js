// Figures that follow from the model, kept fresh while a view shows them.

import { Observable } from "./observable.js";

/** @import { Job } from "./job.js" */

/** @template Figures */
export class Overview extends Observable {
  /** @type {Figures | null} */
  figures = null;
  #job;
  #fetch;
  #isLoading = false;
  /** @type {number | null} The job's version, if the model had caught up with it. */
  #fetchedFor = null;

  /**
   * @param {Job} job
   * @param {() => Promise<Figures>} fetch
   * @param {AbortSignal} signal
   */
  constructor(job, fetch, signal) {
    super();
    this.#job = job;
    this.#fetch = fetch;
    job.subscribe(() => this.#keepUp(), signal);
    this.#keepUp();
  }

  async #keepUp() {
    const { version, current } = this.#job.status;
    this.notify();
    if (this.#isLoading || (current && version === this.#fetchedFor)) return;
    this.#isLoading = true;
    try {
      this.figures = await this.#fetch();
      this.#fetchedFor = current ? version : null;
    } catch (error) {
      this.#job.reportUnlessGone(error);
    }
    this.#isLoading = false;
    this.notify();
  }
}
