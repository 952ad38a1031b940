// What the user has entered for the row on screen, and has not yet saved.

import { ChoiceList } from "./choices.js";
import { Observable } from "./observable.js";

/** @import * as T from "#types" */
/** @import { Menu } from "./choices.js" */
/** @import { Job } from "./job.js" */

/** These scripts are typed through an input method, which works only while a box has the focus. */
const INPUT_METHOD_SCRIPTS = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}]/u;

/**
 * The part of a picker that the view draws: a row, a text box, a list of options, ticks and a note.
 *
 * It knows nothing of keys, timing or the server.
 */
export class AnswerForm extends Observable {
  /** @type {T.Card | null} The row that is being answered. */
  card = null;
  /** @type {Map<string, number>} The row's predicted probability of each class. */
  probabilities = new Map();
  /** @type {Set<string>} The labels that are ticked, if a row takes several. */
  ticks = new Set();
  /** The content of the text box. */
  text = "";
  /** A message to the user about their last input. */
  note = "";
  /**
   * Where the view is to move the focus at its next draw, after which it resets this. "selection"
   * is the box with its text selected, so that typing replaces it.
   * @type {"row" | "box" | "selection" | null}
   */
  focusRequest = null;
  /** Whether the row's image failed to load, so that nobody has seen it. The view sets this. */
  isImageMissing = false;
  /** Whether the box has the focus only because it once had text, so digits are still shortcuts. */
  wasBoxEmptied = false;
  /** Whether the text was typed during a save that failed, so may be meant for the next row. */
  isTextInDoubt = false;
  /** Whether a tick was refused, so that the ticks may not be the ones that the user meant. */
  areTicksInDoubt = false;
  /** Whether the user has been told, since their last edit, that leaving would lose their work. */
  hasWarnedOfUnsavedWork = false;
  #job;

  /** @param {Job} job */
  constructor(job) {
    super();
    this.#job = job;
    this.choices = new ChoiceList(job);
  }

  /** Return how this job's values are entered: as "one" class, "several" labels or a "number". */
  get entry() {
    return this.#job.status.entry;
  }

  /** Return the content of the text box, without the white space at its ends. */
  get trimmedText() {
    return this.text.trim();
  }

  /** Return a sentence that tells the user why the list has no options. */
  get noOptionsMessage() {
    if (!this.trimmedText) {
      return "The list is still empty. Type this row's answer, and press Enter.";
    }
    const areLevelsNumbers = this.#job.status.order === "numbers";
    return areLevelsNumbers ? "The levels are numbers, and that is not one." : "No class matches.";
  }

  /** Tell whether a row is shown, and has typed text or changed ticks that have not been saved. */
  get hasUnsavedWork() {
    return this.card !== null && (this.trimmedText !== "" || this.#hasChangedTicks());
  }

  /** Tell whether the job's classes or its task have changed since the row's list was arranged. */
  get isOutdated() {
    return this.card !== null && this.choices.isOutdated;
  }

  /**
   * Return the options to list for the present text, and the one that Enter takes.
   * @returns {Menu} It is empty if no row is shown, or if the value is a number.
   */
  buildMenu() {
    if (!this.card || this.entry === "number") return { options: [], highlighted: undefined };
    return this.choices.buildMenu(this.trimmedText, this.#getPinnedClasses());
  }

  /**
   * Switch the form to a row, and set its ticks and its list for that row.
   *
   * Text that was typed ahead stays, and so do changed ticks if the row is the same as before.
   * @param {T.Card | null} card Null shows no row.
   */
  showCard(card) {
    const isSameRow = card?.row === this.card?.row;
    const keptTicks = isSameRow && this.#hasChangedTicks() ? [...this.ticks] : null;
    this.card = card;
    this.probabilities = new Map(card?.guess?.chances);
    const { classNames } = this.#job;
    const wantedTicks = this.entry === "several" ? (keptTicks ?? this.#listInitialLabels()) : [];
    this.ticks = new Set(wantedTicks.filter((name) => classNames.includes(name)));
    if (keptTicks && keptTicks.length > this.ticks.size) {
      this.note = "A class that you ticked is gone.";
    }
    this.choices.reset();
    this.arrangeChoices();
  }

  /** Order the job's present classes for this row, which may give them other digit keys. */
  arrangeChoices() {
    this.choices.arrange(this.probabilities, this.#getPinnedClasses());
  }

  /**
   * Replace the note under the row, and notify the listeners.
   * @param {string} note
   */
  showNote(note) {
    this.note = note;
    this.notify();
  }

  /** Ask the view to focus the box at the user's wish, so that digits too are typed as text. */
  focusBox() {
    this.wasBoxEmptied = false;
    this.focusRequest = "box";
    this.notify();
  }

  /**
   * Store the text that the user has put in the box, and reset the list for it.
   * @param {string} text
   */
  setText(text) {
    this.text = text;
    this.wasBoxEmptied = text === "";
    if (text === "") this.isTextInDoubt = false;
    this.hasWarnedOfUnsavedWork = false;
    this.choices.reset();
  }

  /** Empty the box, and move the focus to the row unless the next value will need the box too. */
  clearText() {
    const needsBox = this.entry === "number" || INPUT_METHOD_SCRIPTS.test(this.text);
    if (this.text && !needsBox) this.focusRequest = "row";
    this.setText("");
  }

  /**
   * Tick a label that the user typed. To type a name is to ask for it, so this never unticks.
   * @param {string} name
   */
  tickTypedLabel(name) {
    if (this.ticks.has(name)) this.note = `“${name}” was ticked already, and still is.`;
    this.ticks.add(name);
    this.#finishTickChange();
  }

  /**
   * Tick a label if it is unticked, and untick it if it is ticked.
   * @param {string} name
   */
  toggleTick(name) {
    if (this.ticks.has(name)) this.ticks.delete(name);
    else this.ticks.add(name);
    this.#finishTickChange();
  }

  /** Throw away the typed text and the note, and put the ticks back as the row first had them. */
  discardWork() {
    this.note = "";
    this.areTicksInDoubt = false;
    this.clearText();
    if (this.entry === "several") this.ticks = new Set(this.#listInitialLabels());
  }

  /** Clear any text that was typed to find the label just ticked, and notify the listeners. */
  #finishTickChange() {
    this.hasWarnedOfUnsavedWork = false;
    if (this.text) {
      this.clearText();
      this.arrangeChoices();
    }
    this.notify();
  }

  /** Return the classes that must stay in sight: those ticked, and those the row started with. */
  #getPinnedClasses() {
    return new Set([...this.ticks, ...this.#listInitialLabels()]);
  }

  /** List the row's saved labels or else its predicted ones, as strings. */
  #listInitialLabels() {
    const value = this.card?.value ?? this.card?.guess?.value ?? [];
    return [value].flat().map(String);
  }

  /** Tell whether the row takes several labels, and the ticks differ from those it started with. */
  #hasChangedTicks() {
    if (this.entry !== "several") return false;
    const initialLabels = this.#listInitialLabels();
    if (initialLabels.length !== this.ticks.size) return true;
    return initialLabels.some((name) => !this.ticks.has(name));
  }
}
