// The themes that are proposed as classes: all of them for a new job, and later those it misses.

import { MAX_DESCRIPTION_LENGTH } from "../limits.js";
import { Observable } from "./observable.js";

/** @import { ProposedTheme as Theme } from "#types" */
/** @import { Job } from "./job.js" */

/** "More" and "Fewer" change the number of themes by about this factor. */
const COUNT_STEP = 1.4;
const MIN_COUNT = 2;

/** The proposed themes that the person has not yet kept, merged or dropped. */
export class ThemesState extends Observable {
  /** Whether the list on screen is still waiting for the themes that were asked for. */
  isLoading = true;
  /** Whether a theme is being saved as a class, so that the list is about to change. */
  isSaving = false;
  /** @type {Theme[]} The themes that were dropped, the latest last. */
  dropped = [];
  /** @type {Theme[]} */
  #proposed = [];
  /** @type {Theme[]} The themes that a class now covers. */
  #taken = [];
  /** @type {Map<Theme, string>} The themes that were merged into another that is not kept yet. */
  #mergedInto = new Map();
  #isStarting;
  #count = 0;
  #maxCount = 0;
  /** @type {number | null} How many themes the person asked for, or null for the server's choice. */
  #wantedCount = null;
  /** What `#proposed` answers, in the form of `#request`. */
  #answered = "";
  #isFetching = false;

  /** @param {Job} job */
  constructor(job) {
    super();
    this.job = job;
    const { hasCodebook, labelled } = job.status;
    this.#isStarting = !hasCodebook && labelled === 0;
  }

  /** Tell whether the list is a whole codebook for a new job, and not what its classes miss. */
  get isStarting() {
    return this.#isStarting && this.job.status.canProposeThemes;
  }

  /** Return the themes to show. One that was dealt with stays away if it is proposed again. */
  get themes() {
    if (!this.job.status.canProposeThemes) return [];
    const done = [...this.#taken, ...this.#mergedInto.keys(), ...this.dropped];
    const doneTexts = new Set(done.flatMap(({ typical }) => typical));
    const doneNames = [...done.map(({ name }) => name), ...this.job.classNames];
    const usedNames = new Set(doneNames.map((name) => name.toLowerCase()));
    // After a reload, a class's description is all that shows which themes it was made from.
    const descriptions = this.job.status.classes.map(({ description }) => description).join("\n");
    return this.#proposed.filter(
      ({ name, description, typical }) =>
        !usedNames.has(name.toLowerCase()) &&
        !doneTexts.has(typical[0]) &&
        !(description.includes(", ") && descriptions.includes(description)),
    );
  }

  /** Tell whether the rows could be sorted into more themes. */
  get canAskForMore() {
    return !this.isLoading && this.#count < this.#maxCount;
  }

  /** Tell whether the rows could be sorted into fewer themes. */
  get canAskForFewer() {
    return !this.isLoading && this.#count > MIN_COUNT;
  }

  /**
   * Keep the themes up to date until `signal` aborts.
   * @param {AbortSignal} signal
   */
  watch(signal) {
    this.job.subscribe(() => this.#refresh(), signal);
    this.#refresh();
  }

  /** Ask for the rows to be sorted into more themes. */
  askForMore() {
    this.#askFor(Math.min(this.#maxCount, Math.ceil(this.#count * COUNT_STEP)));
  }

  /** Ask for the rows to be sorted into fewer themes. */
  askForFewer() {
    this.#askFor(Math.max(MIN_COUNT, Math.floor(this.#count / COUNT_STEP)));
  }

  /**
   * Save a theme as a class, under its own name and description or others. A failure is thrown.
   * @param {Theme} theme
   * @param {{ name: string, description: string }} wording
   */
  async keepAs(theme, { name, description }) {
    await this.job.changeClass({ action: "add", name, description });
    this.#take(theme);
  }

  /**
   * Save some themes as classes, one after another, unless others are still being saved.
   * @param {Theme[]} themes
   */
  async keep(themes) {
    if (this.isSaving) return;
    this.isSaving = true;
    this.notify();
    try {
      for (const theme of themes) await this.keepAs(theme, theme);
    } catch (error) {
      this.job.alerts.reportFailure(error);
    }
    this.isSaving = false;
    this.notify();
  }

  /**
   * Make a theme part of a class or of another theme, whose description then covers both.
   * @param {Theme} theme
   * @param {string} name The name of the class or the other theme.
   */
  async merge(theme, name) {
    const target = this.job.status.classes.find((info) => info.name === name);
    if (target) {
      const description = joinDescriptions(target.description, theme);
      const seen = target.description;
      await this.job.changeClass({ action: "edit", old: name, seen, name, description });
      this.#take(theme);
    } else {
      this.#proposed = this.#proposed.map((other) => {
        if (other.name !== name) return other;
        const description = joinDescriptions(other.description, theme);
        return { ...other, description, rows: other.rows + theme.rows };
      });
      this.#mergedInto.set(theme, name);
      this.notify();
    }
  }

  /**
   * Take a theme off the list, without making a class of it.
   * @param {Theme} theme
   */
  drop(theme) {
    this.dropped.push(theme);
    this.notify();
  }

  /** Put the theme that was dropped last back on the list. */
  undoDrop() {
    this.dropped.pop();
    this.notify();
  }

  /**
   * Take a theme off the list, with any that were merged into it, since a class now covers it.
   * @param {Theme} theme
   */
  #take(theme) {
    this.#taken.push(theme);
    for (const [merged, name] of this.#mergedInto) if (name === theme.name) this.#take(merged);
    this.notify();
  }

  /**
   * Ask for a number of themes. Themes that were only merged with each other come apart again.
   * @param {number} count
   */
  #askFor(count) {
    this.#mergedInto.clear();
    this.#wantedCount = count;
    this.isLoading = true;
    this.#refresh();
  }

  /** Return a text that changes whenever other themes are needed. */
  get #request() {
    return this.#isStarting ? `start ${this.#wantedCount}` : `missed ${this.job.status.version}`;
  }

  /** Fetch the themes unless they are up to date. The server may need several tries. */
  async #refresh() {
    const { canProposeThemes, classes, labelled } = this.job.status;
    if (this.#isStarting && labelled > 0 && classes.length >= 2) {
      this.#isStarting = false;
      this.#proposed = [];
    }
    this.notify();
    const request = this.#request;
    if (!canProposeThemes || this.#isFetching || request === this.#answered) return;
    this.#isFetching = true;
    try {
      const { api } = this.job;
      const reply = await (this.#isStarting
        ? api.fetchThemes(this.#wantedCount)
        : api.fetchMissedThemes());
      if (reply.isReady && request === this.#request) {
        this.#proposed = reply.themes;
        this.#count = reply.count;
        this.#maxCount = reply.maxCount;
        this.#answered = request;
        this.isLoading = false;
      }
    } catch (error) {
      this.job.reportFetchFailure(error);
    }
    this.#isFetching = false;
    this.notify();
  }
}

/**
 * Return a description with a theme's name and description after it.
 * @param {string} description
 * @param {Theme} theme
 */
function joinDescriptions(description, theme) {
  const parts = [description, theme.name, theme.description].filter(Boolean);
  return parts.join(", ").slice(0, MAX_DESCRIPTION_LENGTH);
}
