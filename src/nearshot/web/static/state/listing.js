// The rows that the Review view's filters find, a page at a time.
//
// A page is identified by its rows and not by an offset, and the next page leaves out the rows of
// the earlier ones. So no row is passed over when labelling, or a new model, changes which rows
// match or their order.

import { formatCount } from "../formatting.js";
import { Observable } from "./observable.js";

/** @import * as T from "#types" */
/** @import { Job } from "./job.js" */

/**
 * The settings of the filters. `least` and `most` bound the confidence.
 * @typedef {Required<Omit<T.Search, "seen" | "rows">>} Filter
 */

/**
 * Why a page is loaded: because the user asked, or because newer predictions exist.
 * @typedef {"requested" | "automatic"} LoadReason
 */

/** A filtered, paged list of rows that refreshes itself while the user is not working on it. */
export class Listing extends Observable {
  /** @type {Filter} */
  filter = { search: "", label: "", source: "", least: 0, most: 1, order: "" };
  /** @type {T.ReviewPage | null} The page on screen, or null until one has arrived. */
  page = null;
  /** When the rows on screen last changed. */
  changedAt = -Infinity;
  /** When the rows on screen last changed without the user's asking. */
  autoRefreshedAt = -Infinity;

  #job;
  #isInUse;
  /** @type {number[][]} The rows of each page that has been shown under the present filter. */
  #rowsByPage = [];
  #pageIndex = 0;
  /** The number of the latest request. Replies to earlier ones are ignored. */
  #latestRequestId = 0;
  /** @type {LoadReason | "failed" | "idle"} "failed" means that the load is to be tried again. */
  #loadState = "idle";
  #isFrozen = false;

  /**
   * @param {Job} job
   * @param {() => boolean} isInUse Tells whether the user is working on the rows.
   */
  constructor(job, isInUse) {
    super();
    this.#job = job;
    this.#isInUse = isInUse;
  }

  /** Return the number of rows on the pages before this one. */
  get offset() {
    return this.#listRowsBefore(this.#pageIndex).length;
  }

  /** Return the number of rows on all the pages: the earlier ones, this one and those to come. */
  get total() {
    if (!this.page) return this.offset;
    return this.offset + this.page.rows.length + this.page.remaining;
  }

  /** Tell whether rows that the user asked for are on their way. */
  get isLoading() {
    return this.#loadState === "requested";
  }

  /** Tell whether there is a page before this one. */
  get hasPrevious() {
    return this.#pageIndex > 0;
  }

  /** Tell whether there is a page after this one. */
  get hasNext() {
    return this.#pageIndex + 1 < this.#rowsByPage.length || Boolean(this.page?.remaining);
  }

  /** Tell whether newer predictions than the page's exist, or are being computed. */
  get isStale() {
    const { page } = this;
    return page !== null && (!page.current || page.version < this.#job.status.version);
  }

  /** Tell whether the filtered rows can have a confidence, which labelled rows and numbers lack. */
  get hasConfidence() {
    const showsOnlyLabelled = ["given", "suspect"].includes(this.filter.source);
    return this.#job.status.entry !== "number" && !showsOnlyLabelled;
  }

  /** Return a sentence that tells the user why the page has no rows. */
  get emptyMessage() {
    const { page, filter } = this;
    if (this.hasPrevious) return "There are no more.";
    if (!page || filter.source !== "suspect") return "Try fewer words, or other filters.";
    if (page.suspects > 0) {
      return `The other filters hide ${formatCount(page.suspects, "doubtful label")}.`;
    }
    if (!page.current) return "Your latest labels are still being checked.";
    if (!page.judged) return "No label has been checked yet. That takes four or more of a kind.";
    const checkedLabels = formatCount(page.judged, "label");
    return `No label looks wrong so far, of the ${checkedLabels} that could be checked.`;
  }

  /**
   * Load the rows for a view that has just been opened, and keep them fresh until `signal` aborts.
   * @param {AbortSignal} signal
   */
  activate(signal) {
    this.page = null;
    this.#job.subscribe(() => this.#handleStatusChange(), signal);
    if (this.#filtersByMissingClass()) this.setFilter({ label: "" });
    else this.refresh();
  }

  /**
   * Overwrite some settings of the filter, and load its first page.
   * @param {Partial<Filter>} settings
   */
  setFilter(settings) {
    this.filter = { ...this.filter, ...settings };
    this.#rowsByPage = [];
    this.#pageIndex = 0;
    this.#loadPage(0, "requested");
  }

  /** Fill this page afresh with the rows that match at present, and forget the later pages. */
  refresh() {
    this.#rowsByPage = this.#rowsByPage.slice(0, this.#pageIndex);
    this.#loadPage(this.#pageIndex, "requested");
  }

  /**
   * Load the next or the previous page, if there is one and this page has finished loading.
   * @param {1 | -1} step 1 goes to the next page, and -1 to the previous.
   */
  turnPage(step) {
    const pageExists = step > 0 ? this.hasNext : this.hasPrevious;
    if (pageExists && this.#knowsPageRows() && !this.isLoading) {
      this.#loadPage(this.#pageIndex + step, "requested");
    }
  }

  /** Stop refreshing the rows automatically, until the user next asks for a page. */
  freeze() {
    this.#isFrozen = true;
  }

  /**
   * Fetch the page at `pageIndex` and show it, unless a later request has overtaken this one.
   * @param {number} pageIndex
   * @param {LoadReason} reason
   */
  async #loadPage(pageIndex, reason) {
    this.#latestRequestId += 1;
    const requestId = this.#latestRequestId;
    const search = this.#buildSearch(pageIndex, reason);
    this.#loadState = reason;
    this.notify();
    try {
      const page = await this.#job.api.fetchReviewPage(search);
      if (requestId !== this.#latestRequestId) return;
      this.#loadState = "idle";
      // The user may have started on the old rows while these were on their way.
      if (reason === "automatic" && !this.#mayAutoRefresh()) return;
      this.#showPage(page, pageIndex, reason);
    } catch (error) {
      if (requestId !== this.#latestRequestId) return;
      this.#loadState = this.#knowsPageRows() ? "idle" : "failed";
      this.#job.reportFetchFailure(error);
    }
    this.notify();
  }

  /**
   * Build the request for the page at `pageIndex`.
   *
   * A page that was shown before keeps its rows, except that an automatic refresh of the last such
   * page lets the server choose them again.
   * @param {number} pageIndex
   * @param {LoadReason} reason
   * @returns {T.Search}
   */
  #buildSearch(pageIndex, reason) {
    const isLastPage = pageIndex + 1 >= this.#rowsByPage.length;
    const rows = reason === "automatic" && isLastPage ? undefined : this.#rowsByPage[pageIndex];
    return { ...this.filter, seen: this.#listRowsBefore(pageIndex), rows };
  }

  /**
   * Make a fetched page the one on screen, and note the time if its rows look any different.
   * @param {T.ReviewPage} page
   * @param {number} pageIndex
   * @param {LoadReason} reason
   */
  #showPage(page, pageIndex, reason) {
    this.#rowsByPage[pageIndex] = page.rows.map(({ row }) => row);
    this.#pageIndex = pageIndex;
    this.#isFrozen = false;
    if (JSON.stringify(page.rows) !== JSON.stringify(this.page?.rows)) {
      this.changedAt = this.#job.clock.now();
      if (reason === "automatic") this.autoRefreshedAt = this.changedAt;
    }
    this.page = page;
  }

  /**
   * List the rows of all the pages before the one at `pageIndex`.
   * @param {number} pageIndex
   */
  #listRowsBefore(pageIndex) {
    return this.#rowsByPage.slice(0, pageIndex).flat();
  }

  /** Tell whether this page's rows have arrived since the filter was last set or refreshed. */
  #knowsPageRows() {
    return this.#pageIndex < this.#rowsByPage.length;
  }

  /** Tell whether the rows may be replaced unasked, as they are neither frozen nor in use. */
  #mayAutoRefresh() {
    return !this.#isFrozen && !this.#isInUse();
  }

  /** Tell whether the filter names a class that no longer exists. */
  #filtersByMissingClass() {
    return this.filter.label !== "" && !this.#job.classNames.includes(this.filter.label);
  }

  /** Reload the page if its class is gone, its last load failed, or newer predictions are ready. */
  #handleStatusChange() {
    const hasNewPredictions = this.isStale && this.#job.status.current;
    if (this.#filtersByMissingClass()) {
      this.setFilter({ label: "" });
    } else if (this.#loadState === "failed") {
      this.refresh();
    } else if (hasNewPredictions && this.#mayAutoRefresh() && this.#loadState === "idle") {
      this.#loadPage(this.#pageIndex, "automatic");
    } else {
      this.notify();
    }
  }
}
