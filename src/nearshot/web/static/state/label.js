// The Label view's state: the row on screen, and the way back through earlier ones.

import { rowNames } from "../formatting.js";
import { Refused } from "./api.js";
import { undoing, wait } from "./job.js";
import { Observable } from "./observable.js";
import { Picker } from "./picker.js";
import { Steps } from "./steps.js";

/** @import * as T from "#types" */
/** @import { History, Visit } from "./history.js" */
/** @import { Job } from "./job.js" */
/** @import { Press } from "./keys.js" */

const RETRY_MS = 150;

export class LabelState extends Observable {
  /** @type {T.Card | T.NoCard} */
  card = { state: "waiting" };
  /** How far back along the trail the row lies. At 0 it is a new one. */
  stepsBack = 0;
  showsWhy = false;
  /** @type {T.Why | null} Null until it has been fetched for this row. */
  why = null;
  #isVisible = false;

  /**
   * @param {Job} job
   * @param {History} history
   */
  constructor(job, history) {
    super();
    this.job = job;
    this.history = history;
    this.steps = new Steps((error) => this.#fail(error));
    /** @type {Picker} */
    this.picker = new Picker(job, this.steps, {
      save: (value) => this.#answer("label", value),
      retract: () => this.#undo(),
    });
    this.steps.subscribe(() => this.notify());
    this.picker.subscribe(() => this.notify());
    job.subscribe(() => this.#keepUp());
    // A message that comes or goes moves the classes under the pointer.
    job.alerts.subscribe(() => this.steps.showAnew());
  }

  /** Whether → would skip the row, and not merely go on to the next. */
  get canSkip() {
    return this.card.state === "row" && !this.stepsBack && this.card.action === "clear";
  }

  get canGoBack() {
    return this.stepsBack < this.history.trail.length;
  }

  /** Whether closing the tab would lose something. */
  get hasUnsavedWork() {
    return this.picker.hasWork;
  }

  /**
   * Start showing the view, until the signal aborts.
   * @param {AbortSignal} signal
   */
  open(signal) {
    this.#isVisible = true;
    signal.addEventListener("abort", () => (this.#isVisible = false));
    this.steps.run(() => (this.picker.hasWork || this.stepsBack ? this.#reload() : this.#goTo(0)));
  }

  /**
   * Act on a key, and tell whether it was used.
   * @param {Press} press
   * @param {boolean} isInBox
   */
  press(press, isInBox) {
    const commands = new Map([
      ["left", () => this.back(press.at)],
      ["right", () => this.forward(press.at)],
      ["undo", () => this.undo(press.at)],
      ["?", () => this.toggleWhy()],
    ]);
    const command = commands.get(press.character || press.name);
    const isEditing = isInBox && this.picker.text !== "";
    if (command && !isEditing) {
      if (!press.isRepeat) command();
      return true;
    }
    return this.picker.press(press, isInBox);
  }

  /**
   * Skip the row or, on the trail, go on to the next.
   * @param {number} at
   */
  forward(at) {
    if (this.card.state !== "row") return;
    const mustBeRead = this.steps.isBusy || (this.canSkip && !this.picker.hasWork);
    if (mustBeRead && !this.picker.admits(at, true)) return;
    if (!this.picker.mayLeave(at)) return;
    const { canSkip, stepsBack } = this;
    this.steps.run(() => (canSkip ? this.#answer("skip", null) : this.#goTo(stepsBack - 1)));
  }

  /** @param {number} at */
  back(at) {
    if (!(this.canGoBack || this.steps.isBusy) || !this.picker.mayLeave(at)) return;
    this.steps.run(async () => (this.canGoBack ? this.#goTo(this.stepsBack + 1) : undefined));
  }

  /** @param {number} at */
  undo(at) {
    if (!(this.history.undos.length || this.steps.isBusy) || !this.picker.mayLeave(at)) return;
    this.steps.run(() => this.#undo());
  }

  toggleWhy() {
    this.showsWhy = !this.showsWhy;
    this.#fetchWhy();
    this.notify();
  }

  /** @param {string} task */
  setTask(task) {
    this.steps.run(async () => {
      this.job.setStatus(await this.job.api.setKind({ task }));
      this.job.alerts.clearReport();
      await this.#reload();
    });
  }

  /**
   * @param {"label" | "skip"} action
   * @param {T.Value | null} value
   */
  async #answer(action, value) {
    const { card, stepsBack } = this;
    if (card.state !== "row") return;
    const { row, stamp, picked } = card;
    const isNew = !stepsBack;
    const change = { row, stamp, action, value, picked };
    const reply = await this.job.save([change], stepsBack <= 1).catch((error) => {
      throw this.#explained(error);
    });
    const [saved] = reply.saved;
    const undo = { change: undoing(card, saved), before: stamp, saved: saved.value };
    this.history.record({ ...undo, visit: { row, picked }, isNew });
    this.picker.open(null);
    if (reply.card) return this.#offer(reply.card);
    this.#show({ ...card, ...saved, guess: null }, stepsBack);
    return this.#goTo(stepsBack - 1);
  }

  /**
   * Show what a row has got elsewhere, if that is why a save failed, and return what to say.
   * @param {unknown} error
   */
  #explained(error) {
    const changed = error instanceof Refused && error.changed[0];
    if (!changed || this.card.state !== "row") return error;
    const picked = changed.picked ?? this.card.picked;
    this.#show({ ...this.card, ...changed, picked, guess: null }, this.stepsBack);
    return new Refused(
      `${rowNames([changed.row])} was changed in another tab or view, so your change was not ` +
        "saved. Choose again to replace what it has, or go on with →.",
    );
  }

  async #undo() {
    const { history } = this;
    const last = history.undos.at(-1);
    if (!last) return;
    const { row } = last.visit;
    try {
      history.recordUndone((await this.job.save([last.change])).saved[0]);
    } catch (error) {
      if (!(error instanceof Refused) || error.isServersFault) throw error;
      history.dropLast();
      await this.#visit(last.visit, history.stepsBackTo(row));
      throw new Refused(`${rowNames([row])} or its class has changed since, so it was not undone.`);
    }
    this.stepsBack = Math.min(this.stepsBack, history.trail.length);
    await this.#visit(last.visit, last.isNew ? 0 : history.stepsBackTo(row));
  }

  /** @param {number} stepsBack */
  async #goTo(stepsBack) {
    const visit = stepsBack > 0 && this.history.trail.at(-stepsBack);
    if (visit) return this.#visit(visit, stepsBack);
    return this.#offer(await this.job.api.next());
  }

  /**
   * Show a new row, once the server has one.
   * @param {T.Card | T.NoCard} card
   */
  async #offer(card) {
    this.#show(card, 0);
    while (this.card.state === "waiting") {
      this.notify();
      await wait(this.job.clock, RETRY_MS);
      this.#show(await this.job.api.next(), 0);
    }
  }

  /**
   * @param {Visit} visit
   * @param {number} stepsBack
   */
  async #visit({ row, picked }, stepsBack) {
    this.#show(await this.job.api.card(row, picked), stepsBack);
  }

  #reload() {
    return this.card.state === "row" ? this.#visit(this.card, this.stepsBack) : this.#goTo(0);
  }

  /**
   * @param {T.Card | T.NoCard} card
   * @param {number} stepsBack
   */
  #show(card, stepsBack) {
    this.card = card;
    this.stepsBack = stepsBack;
    this.why = null;
    this.picker.open(card.state === "row" ? card : null);
    this.#fetchWhy();
  }

  async #fetchWhy() {
    const { card } = this;
    if (!this.showsWhy || this.why || card.state !== "row" || !card.guess) return;
    try {
      const why = await this.job.api.why(card.row);
      if (card === this.card) this.why = why;
      this.notify();
    } catch (error) {
      this.job.reportUnlessGone(error);
    }
  }

  /** Fetch the row again if it never came, or if another tab changed the classes or the goal. */
  #keepUp() {
    const { card, job, picker } = this;
    const goesOn = card.state === "finished" && job.status.standing.stage !== "finished";
    const isDue = picker.isOutdated || card.state === "waiting" || goesOn;
    if (isDue && this.#isVisible && !this.steps.isBusy) this.steps.run(() => this.#reload());
  }

  /** @param {unknown} error */
  #fail(error) {
    this.picker.recover();
    this.job.alerts.report(error);
  }
}
