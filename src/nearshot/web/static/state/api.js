// The server's routes, and what is said when it is slow or gone.

/** @import * as T from "#types" */
/** @import { Alerts } from "./alerts.js" */

const SLOW_MS = 2000;
const GIVE_UP_MS = 30_000;
const SLOW = "The server is slow to answer. Until it does, nothing new is saved.";
const GONE =
  "The server is not answering, so nothing new can be saved. Your earlier labels are safe. " +
  "Run the nearshot label command again, and open the address that it prints.";

/** The server refused a request. */
export class Refused extends Error {
  /**
   * @param {string} message
   * @param {T.Saved[]} changed The rows that were changed elsewhere, as they are now.
   */
  constructor(message, changed = [], isServersFault = false) {
    super(message);
    /** If so, as with a full disk, the same request may work later. */
    this.isServersFault = isServersFault;
    this.changed = changed;
  }
}

/** No answer came. What was asked for may or may not have been done. */
export class NoAnswer extends Error {
  message = "No answer came from the server, so your last change may not have been saved.";
}

export class Api {
  #fetch;
  #clock;
  #alerts;
  /** @type {Set<AbortController>} */
  #overdue = new Set();

  /**
   * @param {(address: string, options: RequestInit) => Promise<Response>} fetch
   * @param {T.Clock} clock
   * @param {Alerts} alerts
   */
  constructor(fetch, clock, alerts) {
    this.#fetch = fetch;
    this.#clock = clock;
    this.#alerts = alerts;
  }

  /** @type {() => Promise<T.Status>} */
  status = () => this.#call("status");

  /** @type {() => Promise<T.Card | T.NoCard>} */
  next = () => this.#call("next");

  /** @type {(row: number, picked: T.Picked) => Promise<T.Card>} */
  card = (row, picked) => this.#call(`rows/${row}${picked ? `?picked=${picked}` : ""}`);

  /** @type {(row: number) => Promise<T.Why>} */
  why = (row) => this.#call(`rows/${row}/why`);

  /** @type {(changes: T.Changes) => Promise<T.LabelsSaved>} */
  save = (changes) => this.#call("labels", changes);

  /** @type {(change: T.ClassChange) => Promise<T.ClassesSaved>} */
  changeClass = (change) => this.#call("classes", change);

  /** @type {(kind: T.Kind) => Promise<T.Status>} */
  setKind = (kind) => this.#call("kind", kind);

  /** @type {(goal: T.Goal) => Promise<T.Status>} */
  setGoal = (goal) => this.#call("goal", goal);

  /** @type {(tolerance: T.Tolerance) => Promise<T.Status>} */
  setTolerance = (tolerance) => this.#call("tolerance", tolerance);

  /** @type {() => Promise<T.Shares>} */
  shares = () => this.#call("shares");

  /** @type {(search: T.Search) => Promise<T.ReviewPage>} */
  review = (search) => this.#call("review", search);

  /** @type {() => Promise<T.Progress>} */
  progress = () => this.#call("progress");

  /**
   * Fetch a file. That may rightly take minutes, so it is not timed.
   * @param {string} path
   */
  async file(path) {
    return (await this.#request(path, {})).blob();
  }

  /**
   * @param {string} path
   * @param {object} [body]
   */
  async #call(path, body) {
    const call = new AbortController();
    const timers = [
      this.#clock.after(SLOW_MS, () => {
        this.#overdue.add(call);
        this.#alerts.set("slow", SLOW);
      }),
      this.#clock.after(GIVE_UP_MS, () => call.abort()),
    ];
    const headers = { "Content-Type": "application/json" };
    const options = body && { method: "POST", headers, body: JSON.stringify(body) };
    try {
      const response = await this.#request(path, { ...options, signal: call.signal });
      return await response.json().catch(() => Promise.reject(new NoAnswer()));
    } finally {
      for (const cancel of timers) cancel();
      this.#overdue.delete(call);
      if (!this.#overdue.size) this.#alerts.set("slow");
    }
  }

  /**
   * @param {string} path
   * @param {RequestInit} options
   */
  async #request(path, options) {
    const response = await this.#fetch(`api/${path}`, options).catch(() => null);
    // A later run of the command may have the same port, and then refuses the old token.
    const isGone = !response || response.status === 403;
    this.#alerts.set("server", isGone ? GONE : "");
    if (isGone) throw new NoAnswer();
    if (response.ok) return response;
    /** @type {Partial<T.Refusal>} */
    const { detail, changed } = await response.json().catch(() => ({}));
    throw new Refused(
      detail ?? `That failed (${response.status}).`,
      changed,
      response.status >= 500,
    );
  }
}
