// The state of the Label view.

import { formatRowList } from "../formatting.js";
import { getConflicts, RefusedError } from "./api.js";
import { buildUndoChange } from "./job.js";
import { Observable } from "./observable.js";
import { Picker } from "./picker.js";
import { sleep } from "./sleep.js";
import { StepQueue } from "./steps.js";

/** @import * as T from "#types" */
/** @import { AnswerHistory, Visit } from "./history.js" */
/** @import { Job } from "./job.js" */
/** @import { KeyPress } from "./keys.js" */

/** How long to wait before asking again for a row, while the server has none ready. */
const RETRY_INTERVAL_MS = 150;

/** The row on screen in the Label view, and the ways to answer it, skip it, go back and undo. */
export class LabelState extends Observable {
  /** @type {T.Card | T.NoCard} The row on screen, or the reason why there is none. */
  card = { state: "waiting" };
  /** How far back along the history's trail the row lies. At 0 it is a new row. */
  stepsBack = 0;
  showsExplanation = false;
  /** @type {T.Why | null} The reasons for the row's prediction, once they have been fetched. */
  explanation = null;
  #isVisible = false;

  /**
   * @param {Job} job
   * @param {AnswerHistory} history
   */
  constructor(job, history) {
    super();
    this.job = job;
    this.history = history;
    this.steps = new StepQueue((error) => this.#handleFailure(error));
    /** @type {Picker} */
    this.picker = new Picker(job, this.steps, {
      save: (value) => this.#saveAndAdvance("label", value),
      undoSave: () => this.#undoLastAnswer(),
    });
    this.form = this.picker.form;
    this.steps.subscribe(() => this.notify());
    this.form.subscribe(() => this.notify());
    job.subscribe(() => this.#reloadIfOutdated());
    // A message that comes or goes moves the classes under the pointer.
    job.alerts.subscribe(() => this.steps.restartReadingTime());
  }

  /** Tell whether the row is new and unanswered, so that going forward records a skip. */
  get canSkip() {
    return this.card.state === "row" && this.stepsBack === 0 && this.card.action === "clear";
  }

  /** Tell whether the trail of answered rows has one before the row on screen. */
  get canGoBack() {
    return this.stepsBack < this.history.trail.length;
  }

  /** Tell whether closing the tab would lose typed text or changed ticks. */
  get hasUnsavedWork() {
    return this.form.hasUnsavedWork;
  }

  /**
   * Load a row for a view that has just been opened, and keep it up to date until `signal` aborts.
   *
   * The previous row is kept if it has unsaved work, or if the user had gone back to it.
   * @param {AbortSignal} signal
   */
  activate(signal) {
    this.#isVisible = true;
    signal.addEventListener("abort", () => {
      this.#isVisible = false;
    });
    this.steps.enqueue(() => {
      const keepsRow = this.form.hasUnsavedWork || this.stepsBack > 0;
      return keepsRow ? this.#reload() : this.#goTo(0);
    });
  }

  /**
   * Act on a key, and tell whether it was used. All but this view's own keys go to the picker.
   * @param {KeyPress} press
   * @param {boolean} isInBox Whether the text box has the focus.
   */
  handleKey(press, isInBox) {
    const commands = new Map([
      ["left", () => this.goBack(press.time)],
      ["right", () => this.goForward(press.time)],
      ["undo", () => this.undo(press.time)],
      ["?", () => this.toggleExplanation()],
    ]);
    const command = commands.get(press.name === "character" ? press.character : press.name);
    const isEditingText = isInBox && this.form.text !== "";
    if (!command || isEditingText) return this.picker.handleKey(press, isInBox);
    if (!press.isRepeat) command();
    return true;
  }

  /**
   * Skip the row if it is new and unanswered, and otherwise just move on to the next.
   * @param {number} time When the key or the button was pressed.
   */
  goForward(time) {
    if (this.card.state !== "row") return;
    // A skip is an answer, so needs time for reading. `requestLeave` checks that for unsaved work.
    const needsReadingTime = this.steps.isBusy || (this.canSkip && !this.form.hasUnsavedWork);
    if (needsReadingTime && !this.picker.gate.admit(time, { isImplicit: true })) return;
    if (!this.picker.requestLeave(time)) return;
    const { canSkip, stepsBack } = this;
    if (canSkip) this.steps.enqueue(() => this.#saveAndAdvance("skip", null));
    else this.steps.enqueue(() => this.#goTo(stepsBack - 1));
  }

  /**
   * Show the previous row on the trail, once any requests under way have finished.
   * @param {number} time When the key or the button was pressed.
   */
  goBack(time) {
    // A save that is under way may be about to add a row to the trail.
    if (!this.canGoBack && !this.steps.isBusy) return;
    if (!this.picker.requestLeave(time)) return;
    this.steps.enqueue(async () => {
      if (this.canGoBack) await this.#goTo(this.stepsBack + 1);
    });
  }

  /**
   * Undo the last label or skip, once any requests under way have finished.
   * @param {number} time When the key or the button was pressed.
   */
  undo(time) {
    // A save that is under way may be about to add something to undo.
    if (this.history.undos.length === 0 && !this.steps.isBusy) return;
    if (!this.picker.requestLeave(time)) return;
    this.steps.enqueue(() => this.#undoLastAnswer());
  }

  /** Show or hide the reasons for the prediction, fetching them if need be. */
  toggleExplanation() {
    this.showsExplanation = !this.showsExplanation;
    this.#loadExplanation();
    this.notify();
  }

  /**
   * Change the job's task, and reload the row.
   * @param {string} task Such as "classification" or "regression".
   */
  setTask(task) {
    this.steps.enqueue(async () => {
      const status = await this.job.api.setTask({ task });
      this.job.setStatus(status);
      this.job.alerts.clearFailure();
      await this.#reload();
    });
  }

  /**
   * Save a label or a skip for the row on screen, record it in the history, and show the next row.
   * @param {"label" | "skip"} action
   * @param {T.Value | null} value The label, or null for a skip.
   */
  async #saveAndAdvance(action, value) {
    const { card, stepsBack } = this;
    if (card.state !== "row") return;
    const { row, stamp, picked } = card;
    const change = { row, stamp, action, value, picked };
    // From further back, the next row is on the trail, and is not the server's to choose.
    const withNextCard = stepsBack <= 1;
    const reply = await this.job.saveLabels([change], { withNextCard }).catch((error) => {
      throw this.#handleConflict(error);
    });
    const [saved] = reply.saved;
    this.history.recordAnswer({
      change: buildUndoChange(card, saved),
      before: stamp,
      saved: saved.value,
      visit: { row, picked },
      isNew: stepsBack === 0,
    });
    this.form.showCard(null); // This drops the ticks, which are no longer unsaved work.
    if (reply.card) return this.#showNewCard(reply.card);
    this.#showCard({ ...card, ...saved, guess: null }, stepsBack);
    return this.#goTo(stepsBack - 1);
  }

  /**
   * Show the row's present label if a change elsewhere blocked a save. Return the error to report.
   * @param {unknown} error Why the save failed. Unless it is a conflict, it is returned as it is.
   */
  #handleConflict(error) {
    const [conflict] = getConflicts(error);
    if (!conflict || this.card.state !== "row") return error;
    const picked = conflict.picked ?? this.card.picked;
    this.#showCard({ ...this.card, ...conflict, picked, guess: null }, this.stepsBack);
    return new RefusedError(
      `${formatRowList([conflict.row])} was changed in another tab or view, so your change was ` +
        "not saved. Choose again to replace what it has, or go on with →.",
    );
  }

  /**
   * Put the last answered row back as it was, and show it.
   *
   * If the server refuses for good, the answer is dropped from the history before the error is
   * thrown, so that it does not block the undoing of earlier ones.
   */
  async #undoLastAnswer() {
    const { history } = this;
    const entry = history.undos.at(-1);
    if (!entry) return;
    const { row } = entry.visit;
    try {
      const reply = await this.job.saveLabels([entry.change]);
      history.recordUndo(reply.saved[0]);
    } catch (error) {
      if (!(error instanceof RefusedError) || error.isServerFault) throw error;
      history.dropLastUndo();
      await this.#loadRow(entry.visit, history.countStepsBackTo(row));
      throw new RefusedError(
        `${formatRowList([row])} or its class has changed since, so it was not undone.`,
      );
    }
    this.stepsBack = Math.min(this.stepsBack, history.trail.length);
    const stepsBack = entry.isNew ? 0 : history.countStepsBackTo(row);
    await this.#loadRow(entry.visit, stepsBack);
  }

  /**
   * Show the row that lies `stepsBack` along the trail, or a new row if there is none there.
   * @param {number} stepsBack 1 is the newest row on the trail. 0 or less asks for a new row.
   */
  async #goTo(stepsBack) {
    const visit = stepsBack > 0 ? this.history.trail.at(-stepsBack) : undefined;
    if (visit) return this.#loadRow(visit, stepsBack);
    const card = await this.job.api.fetchNextCard();
    return this.#showNewCard(card);
  }

  /**
   * Show the server's next card and, for as long as that says to wait, ask for another.
   * @param {T.Card | T.NoCard} card
   */
  async #showNewCard(card) {
    this.#showCard(card, 0);
    while (this.card.state === "waiting") {
      this.notify();
      await sleep(this.job.clock, RETRY_INTERVAL_MS);
      const nextCard = await this.job.api.fetchNextCard();
      this.#showCard(nextCard, 0);
    }
  }

  /**
   * Fetch a row that was offered before, and show it.
   * @param {Visit} visit
   * @param {number} stepsBack How far back along the trail the row lies.
   */
  async #loadRow({ row, picked }, stepsBack) {
    const card = await this.job.api.fetchCard(row, picked);
    this.#showCard(card, stepsBack);
  }

  /** Fetch the row on screen again, or a new row if none is on screen. */
  #reload() {
    return this.card.state === "row" ? this.#loadRow(this.card, this.stepsBack) : this.#goTo(0);
  }

  /**
   * Make `card` the one on screen, pass it to the form, and fetch its explanation if that is open.
   * @param {T.Card | T.NoCard} card
   * @param {number} stepsBack How far back along the trail the row lies.
   */
  #showCard(card, stepsBack) {
    this.card = card;
    this.stepsBack = stepsBack;
    this.explanation = null;
    this.form.showCard(card.state === "row" ? card : null);
    this.#loadExplanation();
  }

  /** Fetch the reasons for the row's prediction, if they are to be shown and are still missing. */
  async #loadExplanation() {
    const { card } = this;
    if (!this.showsExplanation || this.explanation) return;
    if (card.state !== "row" || !card.guess) return;
    try {
      const explanation = await this.job.api.fetchExplanation(card.row);
      // The user may have moved on to another row meanwhile.
      if (card === this.card) this.explanation = explanation;
      this.notify();
    } catch (error) {
      this.job.reportFetchFailure(error);
    }
  }

  /** Fetch the row again if it never came, or if the classes, the task or the goal have changed. */
  #reloadIfOutdated() {
    const { card, job, form } = this;
    const hasJobResumed = card.state === "finished" && job.status.standing.stage !== "finished";
    const isOutdated = form.isOutdated || card.state === "waiting" || hasJobResumed;
    if (isOutdated && this.#isVisible && !this.steps.isBusy) {
      this.steps.enqueue(() => this.#reload());
    }
  }

  /**
   * Show why a request failed, and give back the text that was typed for it.
   * @param {unknown} error
   */
  #handleFailure(error) {
    this.picker.recoverFromFailure();
    this.job.alerts.reportFailure(error);
  }
}
