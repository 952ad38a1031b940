// A picker's list for one row: the classes in their order, and the option that Enter takes.

import { digitKeys, isScale, startsAnother } from "./matching.js";
import { arranged, placeOptions, restingOptions, typedOptions } from "./options.js";

/** @import { ClassInfo, Status } from "#types" */
/** @import { Job } from "./job.js" */
/** @import { Press } from "./keys.js" */
/** @import { Option } from "./options.js" */

export class Choices {
  /** @type {"some" | "all" | "places"} */
  listing = "some";
  /** @type {string | null} The option that the arrow keys point at. */
  pointed = null;
  #job;
  /** @type {ClassInfo[]} As they were when they were arranged, so that keys stay put. */
  #classes = [];
  #arrangedFor = "";

  /** @param {Job} job */
  constructor(job) {
    this.#job = job;
  }

  /** Whether the classes, or the kind of answer, have changed since they were arranged. */
  get isOutdated() {
    return this.#arrangedFor !== summary(this.#job.status);
  }

  get isScale() {
    return isScale(this.#classes);
  }

  /**
   * @param {Map<string, number>} chances
   * @param {Set<string>} first
   */
  arrange(chances, first) {
    this.#classes = arranged(this.#job.status, chances, first);
    this.#arrangedFor = summary(this.#job.status);
  }

  reset() {
    this.listing = "some";
    this.pointed = null;
  }

  /**
   * @param {string} query
   * @param {Set<string>} marked Classes that must be in sight.
   */
  options(query, marked) {
    if (this.listing === "places") return placeOptions(this.#classes);
    if (query) return typedOptions(this.#classes, query, this.#job.status);
    return restingOptions(this.#classes, marked, this.listing === "all");
  }

  /** @param {Option[]} options */
  highlightedIn(options) {
    return options.find(({ id }) => id === this.pointed) ?? options.find((one) => one.isDefault);
  }

  /**
   * Point at the next option, or the one before.
   * @param {Option[]} options
   * @param {1 | -1} step
   */
  point(options, step) {
    const place = options.findIndex((one) => one === this.highlightedIn(options));
    const next = place < 0 ? Math.min(step, 0) : place + step;
    this.pointed = options.at(next % options.length)?.id ?? null;
  }

  /**
   * Return the class that a key chooses at once, or null if it may as well begin a name.
   * @param {Press} press
   */
  shortcut({ digit, character }) {
    const name = digitKeys(this.#classes).get(digit);
    return name === undefined || startsAnother(this.#classes, character, name) ? null : name;
  }
}

/** @param {Status} status */
const summary = ({ task, classes }) => JSON.stringify([task, classes.map(({ name }) => name)]);
