// The rows that Review's filters find, a page at a time.
//
// A page is named by its rows, and the next one leaves out those already shown. So no row is
// passed over when labelling, or a new model, changes which rows match or their order.

import { count } from "../formatting.js";
import { Observable } from "./observable.js";

/** @import * as T from "#types" */
/** @import { Job } from "./job.js" */

/** @typedef {Required<Omit<T.Search, "seen" | "rows">>} Filter */

export class Listing extends Observable {
  /** @type {Filter} */
  filter = { search: "", label: "", source: "", least: 0, most: 1, order: "" };
  /** @type {T.ReviewPage | null} */
  page = null;
  /** When the rows on screen were last replaced, and when that last happened by itself. */
  shownAt = -Infinity;
  refreshedAt = -Infinity;

  #job;
  #isInUse;
  /** @type {number[][]} The rows of each page so far. */
  #pages = [];
  #index = 0;
  #requests = 0;
  /** @type {"asked" | "automatic" | "failed" | null} */
  #loading = null;
  #isHeld = false;

  /**
   * @param {Job} job
   * @param {() => boolean} isInUse Whether the person is working on the rows.
   */
  constructor(job, isInUse) {
    super();
    this.#job = job;
    this.#isInUse = isInUse;
  }

  /** How many rows the earlier pages have. */
  get start() {
    return this.#pages.slice(0, this.#index).flat().length;
  }

  get total() {
    return this.start + (this.page ? this.page.rows.length + this.page.remaining : 0);
  }

  /** Whether rows that the person asked for are on their way. */
  get isLoading() {
    return this.#loading === "asked";
  }

  get hasPrevious() {
    return this.#index > 0;
  }

  get hasNext() {
    return this.#index + 1 < this.#pages.length || Boolean(this.page?.remaining);
  }

  /** Whether newer guesses exist, or are on their way. */
  get isStale() {
    const { page } = this;
    return page !== null && (!page.current || page.version < this.#job.status.version);
  }

  /** Whether the rows that the filter shows can have a confidence. */
  get hasConfidence() {
    return (
      this.#job.status.entry !== "number" && !["given", "suspect"].includes(this.filter.source)
    );
  }

  /** Why a page has no rows. */
  get whyEmpty() {
    const { page, filter } = this;
    if (this.hasPrevious) return "There are no more.";
    if (!page || filter.source !== "suspect") return "Try fewer words, or other filters.";
    if (page.suspects) return `The other filters hide ${count(page.suspects, "doubtful label")}.`;
    if (!page.current) return "Your latest labels are still being checked.";
    if (!page.judged) return "No label has been checked yet. That takes four or more of a kind.";
    return `No label looks wrong so far, of the ${count(page.judged, "label")} that could be checked.`;
  }

  /**
   * Fetch the rows, and keep them fresh until the signal aborts.
   * @param {AbortSignal} signal
   */
  open(signal) {
    this.page = null;
    this.#job.subscribe(() => this.#keepUp(), signal);
    if (!this.#dropUnknownLabel()) this.refresh();
  }

  /** @param {Partial<Filter>} change */
  setFilter(change) {
    this.filter = { ...this.filter, ...change };
    this.#pages = [];
    this.#index = 0;
    this.#load(0, "asked");
  }

  refresh() {
    this.#pages = this.#pages.slice(0, this.#index);
    this.#load(this.#index, "asked");
  }

  /** @param {1 | -1} step */
  turn(step) {
    const isPossible = step > 0 ? this.hasNext : this.hasPrevious;
    const isListed = this.#index < this.#pages.length && !this.isLoading;
    if (isPossible && isListed) this.#load(this.#index + step, "asked");
  }

  /** Leave the rows as they are until the person asks for others. */
  hold() {
    this.#isHeld = true;
  }

  /**
   * @param {number} index
   * @param {"asked" | "automatic"} why
   */
  async #load(index, why) {
    this.#requests += 1;
    const request = this.#requests;
    const isLast = index + 1 >= this.#pages.length;
    const rows = why === "automatic" && isLast ? undefined : this.#pages[index];
    const search = { ...this.filter, seen: this.#pages.slice(0, index).flat(), rows };
    this.#loading = why;
    this.notify();
    try {
      const page = await this.#job.api.review(search);
      if (request !== this.#requests) return;
      this.#loading = null;
      // The person may have started on the old rows while these were on their way.
      if (why === "automatic" && !this.#mayReplace()) return;
      this.#pages[index] = page.rows.map(({ row }) => row);
      this.#index = index;
      this.#isHeld = false;
      if (JSON.stringify(page.rows) !== JSON.stringify(this.page?.rows)) {
        this.shownAt = this.#job.clock.now();
        if (why === "automatic") this.refreshedAt = this.shownAt;
      }
      this.page = page;
    } catch (error) {
      if (request !== this.#requests) return;
      this.#loading = this.#index < this.#pages.length ? null : "failed";
      this.#job.reportUnlessGone(error);
    }
    this.notify();
  }

  #mayReplace() {
    return !this.#isHeld && !this.#isInUse();
  }

  #keepUp() {
    if (this.#dropUnknownLabel()) return;
    const isDue = this.isStale && this.#job.status.current && this.#mayReplace();
    if (this.#loading === "failed") this.refresh();
    else if (isDue && !this.#loading) this.#load(this.#index, "automatic");
    else this.notify();
  }

  /** Stop filtering by a class that is gone, and tell whether that was so. */
  #dropUnknownLabel() {
    const isGone = this.filter.label !== "" && !this.#job.classNames.includes(this.filter.label);
    if (isGone) this.setFilter({ label: "" });
    return isGone;
  }
}
