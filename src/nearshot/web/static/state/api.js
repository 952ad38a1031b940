// The client for the server's routes. It also warns the user when the server is slow or gone.

/** @import * as T from "#types" */
/** @import { Alerts } from "./alerts.js" */

const SLOW_AFTER_MS = 2000;
const TIMEOUT_MS = 30_000;
const HTTP_FORBIDDEN = 403;
const HTTP_FIRST_SERVER_ERROR = 500;
const SLOW_MESSAGE = "The server is slow to answer. Until it does, nothing new is saved.";
const GONE_MESSAGE =
  "The server is not answering, so nothing new can be saved. Your earlier labels are safe. " +
  "Run the nearshot label command again, and open the address that it prints.";

/** The error for a request that the server refused, so that nothing was changed. */
export class RefusedError extends Error {
  /**
   * @param {string} message
   * @param {object} details
   * @param {T.Saved[]} [details.conflicts] The present state of each row in the request that had
   *   been changed elsewhere, such as in another tab.
   * @param {boolean} [details.isServerFault] Whether the fault is the server's, as with a full
   *   disk, so that the same request may work later.
   */
  constructor(message, { conflicts = [], isServerFault = false } = {}) {
    super(message);
    this.conflicts = conflicts;
    this.isServerFault = isServerFault;
  }
}

/** The error for a request that got no reply. The server may or may not have carried it out. */
export class NoReplyError extends Error {
  message = "No answer came from the server, so your last change may not have been saved.";
}

/**
 * Return the rows whose change elsewhere made a request fail. Any other error has none.
 * @param {unknown} error
 */
export function getConflicts(error) {
  return error instanceof RefusedError ? error.conflicts : [];
}

/** The server's routes, each as a method that may reject with `RefusedError` or `NoReplyError`. */
export class Api {
  #fetch;
  #clock;
  #alerts;
  /** @type {Set<AbortController>} One for each request whose reply is late. */
  #overdueRequests = new Set();

  /**
   * @param {(url: string, options: RequestInit) => Promise<Response>} fetch
   * @param {T.Clock} clock
   * @param {Alerts} alerts
   */
  constructor(fetch, clock, alerts) {
    this.#fetch = fetch;
    this.#clock = clock;
    this.#alerts = alerts;
  }

  /**
   * Fetch the job's settings, classes, counts and progress towards its goal.
   * @returns {Promise<T.Status>}
   */
  fetchStatus() {
    return this.#requestJson("status");
  }

  /**
   * Fetch the next row to label, or the reason why there is none.
   * @returns {Promise<T.Card | T.NoCard>}
   */
  fetchNextCard() {
    return this.#requestJson("next");
  }

  /**
   * Fetch a given row for labelling, with its present label or its prediction.
   * @param {number} row
   * @param {T.Picked} picked Why the row was offered before, if it was.
   * @returns {Promise<T.Card>}
   */
  fetchCard(row, picked) {
    const query = picked ? `?picked=${picked}` : "";
    return this.#requestJson(`rows/${row}${query}`);
  }

  /**
   * Fetch the reasons for a row's prediction, and the most similar labelled rows.
   * @param {number} row
   * @returns {Promise<T.Why>}
   */
  fetchExplanation(row) {
    return this.#requestJson(`rows/${row}/why`);
  }

  /**
   * Save changes to the labels of rows: all of them, or none.
   * @param {T.Changes} changes
   * @returns {Promise<T.LabelsSaved>}
   */
  saveLabels(changes) {
    return this.#requestJson("labels", changes);
  }

  /**
   * Add, edit, move, remove or restore a class.
   * @param {T.ClassChange} change
   * @returns {Promise<T.ClassesSaved>}
   */
  changeClass(change) {
    return this.#requestJson("classes", change);
  }

  /**
   * Change the job's task, such as to regression, and return the new status.
   * @param {T.Kind} body
   * @returns {Promise<T.Status>}
   */
  setTask(body) {
    return this.#requestJson("kind", body);
  }

  /**
   * Change the accuracy goal, and return the new status.
   * @param {T.GoalChange} body
   * @returns {Promise<T.Status>}
   */
  setGoal(body) {
    return this.#requestJson("goal", body);
  }

  /**
   * Change the error that is allowed in a predicted number, and return the new status.
   * @param {T.Tolerance} body
   * @returns {Promise<T.Status>}
   */
  setTolerance(body) {
    return this.#requestJson("tolerance", body);
  }

  /**
   * Fetch each class's estimated share of the file, and any sample rows to show beside them.
   * @returns {Promise<T.ShareOverview>}
   */
  fetchShares() {
    return this.#requestJson("shares");
  }

  /**
   * Fetch the themes of the rows, or have the server start to work them out.
   * @param {number | null} count How many, or null for as many as suit the rows.
   * @returns {Promise<T.Themes>}
   */
  fetchThemes(count) {
    return this.#requestJson(count === null ? "themes" : `themes?count=${count}`);
  }

  /**
   * Fetch the themes that the classes miss, or have the server start to work them out.
   * @returns {Promise<T.Themes>}
   */
  fetchMissedThemes() {
    return this.#requestJson("themes/missed");
  }

  /**
   * Fetch the names of the columns by whose values the report can split the shares.
   * @returns {Promise<string[]>}
   */
  fetchSegmentColumns() {
    return this.#requestJson("report/columns");
  }

  /**
   * Fetch one page of the rows that match the Review view's filters.
   * @param {T.Search} search
   * @returns {Promise<T.ReviewPage>}
   */
  fetchReviewPage(search) {
    return this.#requestJson("review", search);
  }

  /**
   * Fetch the learning curve, the forecast cost of each goal, and the Progress view's other data.
   * @returns {Promise<T.ProgressReport>}
   */
  fetchProgress() {
    return this.#requestJson("progress");
  }

  /**
   * Fetch the notices of what the finished file would alter in the user's own columns.
   * @param {string} suffix The file's format, such as ".csv".
   * @returns {Promise<string[]>}
   */
  fetchExportNotices(suffix) {
    return this.#requestJson(`export/notices?suffix=${suffix}`);
  }

  /**
   * Fetch a file to download, and any notices about it. That may take minutes, so it has no timeout.
   * @param {string} path The route, relative to `api/`.
   * @returns {Promise<{ blob: Blob, notices: string[] }>}
   */
  async fetchFile(path) {
    const response = await this.#request(path, {});
    const notices = JSON.parse(response.headers.get("Nearshot-Notices") ?? "[]");
    return { blob: await response.blob(), notices };
  }

  /**
   * Send a request, and return its parsed reply. Warn while it is late, and in the end give up.
   * @param {string} path The route, relative to `api/`.
   * @param {object} [body] If this is given, it is posted as JSON.
   */
  async #requestJson(path, body) {
    const controller = new AbortController();
    const cancelWarning = this.#clock.after(SLOW_AFTER_MS, () => {
      this.#overdueRequests.add(controller);
      this.#alerts.set("slow", SLOW_MESSAGE);
    });
    const cancelTimeout = this.#clock.after(TIMEOUT_MS, () => controller.abort());
    const headers = { "Content-Type": "application/json" };
    const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : {};
    try {
      const response = await this.#request(path, { ...options, signal: controller.signal });
      return await response.json().catch(() => Promise.reject(new NoReplyError()));
    } finally {
      cancelWarning();
      cancelTimeout();
      this.#overdueRequests.delete(controller);
      if (this.#overdueRequests.size === 0) this.#alerts.remove("slow");
    }
  }

  /**
   * Send a request, and return its response if it succeeded. Warn if the server is gone.
   * @param {string} path The route, relative to `api/`.
   * @param {RequestInit} options
   */
  async #request(path, options) {
    const response = await this.#fetch(`api/${path}`, options).catch(() => null);
    // A later run of the command may have the same port, and then refuses this page's token.
    if (!response || response.status === HTTP_FORBIDDEN) {
      this.#alerts.set("server", GONE_MESSAGE);
      throw new NoReplyError();
    }
    this.#alerts.remove("server");
    if (response.ok) return response;
    /** @type {Partial<T.Refusal>} */
    const refusal = await response.json().catch(() => ({}));
    throw new RefusedError(refusal.detail ?? `That failed (${response.status}).`, {
      conflicts: refusal.changed,
      isServerFault: response.status >= HTTP_FIRST_SERVER_ERROR,
    });
  }
}
