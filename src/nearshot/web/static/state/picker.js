// Giving a row its value: one class, several labels, or a number.
//
// Typed text is never dropped, even while a save is under way. A key or a click that would save
// or tick something counts only once the row could have been read, and otherwise leaves a note.

import { wait } from "./job.js";
import { digitKeys, isScale, startsAnother } from "./matching.js";
import { Observable } from "./observable.js";
import { arranged, placeOptions, restingOptions, typedOptions } from "./options.js";
import { RUN_MS } from "./pace.js";

/** @import * as T from "#types" */
/** @import { Job } from "./job.js" */
/** @import { Press } from "./keys.js" */
/** @import { Option } from "./options.js" */
/** @import { Steps } from "./steps.js" */

/**
 * @typedef {object} Owner
 * @property {(value: T.Value) => Promise<void>} save
 * @property {() => Promise<void>} [retract] Take back the last save. Without it, a digit's
 *   save waits until no more keys follow.
 */

/**
 * Digits that were just taken as shortcuts, and may yet prove to be the start of "2fa" or "3.5".
 * @typedef {object} Run
 * @property {string} text
 * @property {number} at
 * @property {() => void} takeBack
 */

/** People pause before the mark in "3.5", and nothing else on a scale starts with one. */
const DECIMAL_MARK_MS = 1500;
const TOO_SOON = "That came too quickly to be meant for this row, so it was not used.";
const TAKEN_BACK = "More keys followed that digit, so all of them went into the box instead.";

export class Picker extends Observable {
  /** @type {T.Card | null} */
  card = null;
  /** @type {Map<string, number>} */
  chances = new Map();
  /** @type {Set<string>} */
  ticks = new Set();
  text = "";
  note = "";
  /** @type {"row" | "box" | "selection" | null} Where the view is to put the focus, once. */
  focus = null;

  #job;
  #steps;
  #owner;
  /** @type {T.ClassInfo[]} As they were when the row was opened, so that keys stay put. */
  #classes = [];
  #classList = "";
  /** @type {string | null} The option that the arrow keys point at. */
  #pointed = null;
  /** @type {"some" | "all" | "places"} */
  #listing = "some";
  /** @type {Run | null} */
  #run = null;
  #isSaving = false;
  #sentText = "";
  #isTextInDoubt = false;
  #hasWarned = false;

  /**
   * @param {Job} job
   * @param {Steps} steps
   * @param {Owner} owner
   */
  constructor(job, steps, owner) {
    super();
    this.#job = job;
    this.#steps = steps;
    this.#owner = owner;
  }

  get entry() {
    return this.#job.status.entry;
  }

  /** @returns {Option[]} */
  get options() {
    if (!this.card || this.entry === "number") return [];
    if (this.#listing === "places") return placeOptions(this.#classes);
    if (this.#query) return typedOptions(this.#classes, this.#query, this.#job.status);
    const marked = new Set([...this.ticks, ...this.#startingLabels()]);
    return restingOptions(this.#classes, marked, this.#listing === "all");
  }

  /** The option that Enter takes. */
  get highlighted() {
    const { options } = this;
    return options.find(({ id }) => id === this.#pointed) ?? options.find((one) => one.isDefault);
  }

  /** Why typed text has no option. */
  get noMatch() {
    if (!this.#query) return "The list is still empty. Type this row's answer, and press Enter.";
    const isOffScale = this.#job.status.order === "numbers";
    return isOffScale ? "The levels are numbers, and that is not one." : "No class matches.";
  }

  /** Whether there are ticks or text that have not been saved. */
  get hasWork() {
    return this.card !== null && (this.#query !== "" || this.#hasChangedTicks());
  }

  /** Whether the classes, or the kind of answer, have changed since the row was opened. */
  get isOutdated() {
    return this.card !== null && this.#classList !== classList(this.#job.status);
  }

  /**
   * Show a row. Text that was typed ahead stays, and so do changed ticks if the row is the same.
   * @param {T.Card | null} card
   */
  open(card) {
    const isSameRow = card?.row === this.card?.row;
    const kept = isSameRow && this.#hasChangedTicks() ? [...this.ticks] : null;
    this.card = card;
    this.chances = new Map(card?.guess?.chances);
    const names = this.#job.classNames;
    const wanted = this.entry === "several" ? (kept ?? this.#startingLabels()) : [];
    this.ticks = new Set(wanted.filter((name) => names.includes(name)));
    if (kept && kept.length > this.ticks.size) this.note = "A class that you ticked is gone.";
    this.#resetList();
    this.#arrange();
  }

  /**
   * Tell whether the row may be left. Unsaved work is given up only at the second asking.
   * @param {number} at
   */
  mayLeave(at) {
    this.#run = null;
    if (this.#isSaving) return true;
    if (this.hasWork && !this.#hasWarned) {
      this.#hasWarned = true;
      this.#steps.pace.refuse(at);
      this.#say("What you chose here is not saved. Enter saves it. Do that again to give it up.");
      return false;
    }
    if (this.hasWork && !this.#steps.pace.admits(at)) return false;
    this.#forgetWork();
    return true;
  }

  /**
   * Tell whether an answer given now counts, and say so if it does not.
   * @param {number} at
   */
  admits(at) {
    const isAdmitted = this.#steps.pace.admits(at) && this.card !== null;
    if (!isAdmitted && this.text) this.focus = "selection";
    this.#say(isAdmitted ? "" : TOO_SOON);
    return isAdmitted;
  }

  /** Give back the text of an answer that failed, unless text for the next row has taken its place. */
  recover() {
    this.#isTextInDoubt = this.text !== "";
    if (!this.text && this.#sentText) {
      this.text = this.#sentText;
      this.focus = "selection";
    }
    this.#sentText = "";
  }

  /**
   * Take the box's new content.
   * @param {string} text
   * @param {number} at
   */
  type(text, at) {
    this.text = text;
    this.#run = null;
    this.#hasWarned = false;
    if (!text) this.#isTextInDoubt = false;
    this.#resetList();
    const isRefused = this.#steps.pace.noteTyping(at);
    if (!isRefused && this.note !== TAKEN_BACK) this.note = "";
    this.notify();
  }

  /**
   * Act on a key, and tell whether it was used. One that is not is left to the browser.
   * @param {Press} press
   * @param {boolean} isInBox
   */
  press(press, isInBox) {
    if (press.name === "character") return !isInBox && this.#pressCharacter(press);
    this.#run = null;
    if (press.name === "enter") {
      if (!press.isRepeat) this.#pressEnter(press.at);
      return true;
    }
    if (press.name === "escape" && (isInBox || this.text)) {
      this.focus = "row";
      this.note = "";
      this.type("", press.at);
      return true;
    }
    if ((press.name === "up" || press.name === "down") && (isInBox || this.text)) {
      return this.#point(press.name === "up" ? -1 : 1);
    }
    if (press.name === "compose" && !isInBox) this.#focusBox();
    return false;
  }

  /**
   * @param {string} id An option's.
   * @param {number} at
   */
  click(id, at) {
    this.#run = null;
    const option = this.options.find((one) => one.id === id);
    if (option && this.admits(at)) this.#take(option, true);
  }

  /**
   * Save the ticks or the number, as the Save button does.
   * @param {number} at
   */
  clickSave(at) {
    if (this.entry === "number" || !this.#query) this.#pressEnter(at);
    else this.#say(`Not saved. First choose “${this.#query}” from the list, or clear the box.`);
  }

  get #query() {
    return this.text.trim();
  }

  /** @param {Press} press */
  #pressCharacter(press) {
    const { character, digit, at } = press;
    const run = this.#run && this.#isInRun(this.#run, press) ? this.#run : null;
    if (press.isRepeat && character !== " ") return true;
    if (!run && !this.text && character === " ") return false;
    if (!run && !this.text && character === "/") return this.#focusBox();

    const name = this.text ? undefined : digitKeys(this.#classes).get(digit);
    const isShortcut = name !== undefined && !startsAnother(this.#classes, character, name);
    if (isShortcut && !run) {
      this.#startRun(name, press);
    } else if (isShortcut && run && (this.entry === "several" || run.text.endsWith(character))) {
      // Several labels are ticked in a row. For one, the same key again is a bounce.
      if (this.entry !== "several") this.#steps.pace.refuse(at);
      if (this.admits(at)) this.#toggle(name);
      this.#run = { ...run, text: run.text + character, at };
    } else {
      run?.takeBack();
      this.focus = "box";
      this.type((run?.text ?? this.text) + character, at);
    }
    return true;
  }

  /**
   * @param {Run} run
   * @param {Press} press
   */
  #isInRun(run, { character, at }) {
    const isDecimalMark = /[.,]/.test(character) && isScale(this.#classes);
    return at - run.at <= (isDecimalMark ? DECIMAL_MARK_MS : RUN_MS);
  }

  /**
   * Act on a digit at once, in a way that can be taken back if more keys follow.
   * @param {string} name
   * @param {Press} press
   */
  #startRun(name, { character, at }) {
    let takeBack = () => {};
    if (this.admits(at)) {
      takeBack = this.entry === "several" ? this.#toggleForNow(name) : this.#saveForNow(name);
    }
    this.#run = { text: character, at, takeBack };
  }

  /** @param {string} name */
  #toggleForNow(name) {
    const before = new Set(this.ticks);
    this.#toggle(name);
    return () => void (this.ticks = before);
  }

  /** @param {string} name */
  #saveForNow(name) {
    const { clock } = this.#job;
    const { save, retract } = this.#owner;
    let isTakenBack = false;
    let isSaved = false;
    this.#submit(async () => {
      if (!retract) {
        do await wait(clock, RUN_MS);
        while (this.#run && clock.now() - this.#run.at < RUN_MS);
      }
      if (isTakenBack) return;
      await save(name);
      isSaved = true;
    });
    return () => {
      isTakenBack = true;
      this.note = TAKEN_BACK;
      this.#steps.run(async () => (isSaved ? retract?.() : undefined));
    };
  }

  /** @param {number} at */
  #pressEnter(at) {
    if (!this.admits(at)) return;
    const { highlighted } = this;
    const guess = this.card?.guess;
    if (this.#isTextInDoubt) {
      this.#isTextInDoubt = false;
      this.#steps.pace.refuse(at);
      this.#say("This is still the same row. If the text is meant for it, press Enter again.");
    } else if (this.entry === "number") {
      if (this.#query) this.#save(this.#query);
      else this.#say("Type a number first.");
    } else if (highlighted) this.#take(highlighted, this.#pointed !== null);
    else if (this.#query) this.#askWhatIsMeant();
    else if (this.entry === "several") this.#save([...this.ticks]);
    else if (guess) this.#save(guess.value);
    else this.#say("This row has no guess to take. Choose a class.");
  }

  #askWhatIsMeant() {
    const [first, ...others] = this.options;
    if (!first) this.#say(`Not saved. ${this.noMatch}`);
    else if (others.length || first.action === "class") this.#say("Choose with ↓ and ↑, or click.");
    else if (first.action === "ask place") this.#take(first, true);
    else {
      this.#pointed = first.id;
      this.note = `There is no “${this.#query}” yet. Press Enter again to add it.`;
      this.#steps.showAnew();
    }
  }

  /**
   * @param {Option} option
   * @param {boolean} wasPointedAt
   */
  #take(option, wasPointedAt) {
    if (option.action === "add") this.#add(option.after);
    else if (option.action === "class" && this.entry === "one") this.#save(option.name);
    else if (option.action === "class" && this.#query && !wasPointedAt) this.#tick(option.name);
    else if (option.action === "class") this.#toggle(option.name);
    else {
      this.#listing = option.action === "show all" ? "all" : "places";
      this.#pointed = null;
      if (option.action === "ask place") {
        this.note = `Where on the scale does “${this.#query}” go? Choose with ↓ and ↑, or click.`;
      }
      this.#steps.showAnew();
    }
  }

  /** @param {string | undefined} after */
  #add(after) {
    const name = this.#query;
    this.#submit(async () => {
      const added = await this.#job.changeClass({ action: "add", name, after });
      if (this.entry !== "several") return this.#owner.save(added);
      this.ticks.add(added);
      return this.#arrange();
    });
  }

  /** @param {T.Value} value */
  #save(value) {
    this.#submit(async () => {
      this.#isSaving = true;
      await this.#owner.save(value).finally(() => (this.#isSaving = false));
    });
  }

  /**
   * Empty the box for the next row's text, and start a request.
   * @param {() => Promise<void>} request
   */
  #submit(request) {
    this.#sentText = this.text;
    this.#clearText();
    this.#steps.run(async () => {
      await request();
      this.#sentText = "";
    });
  }

  /**
   * Tick a label that was typed. To type a name is to ask for it, so this never unticks.
   * @param {string} name
   */
  #tick(name) {
    if (this.ticks.has(name)) this.note = `“${name}” was ticked already, and still is.`;
    this.ticks.add(name);
    this.#finishTicking();
  }

  /** @param {string} name */
  #toggle(name) {
    if (!this.ticks.delete(name)) this.ticks.add(name);
    this.#finishTicking();
  }

  #finishTicking() {
    this.#hasWarned = false;
    if (this.text) {
      this.#clearText();
      this.#arrange();
    }
    this.notify();
  }

  /** @param {number} step */
  #point(step) {
    const { options, highlighted } = this;
    if (!options.length) return false;
    const place = options.findIndex(({ id }) => id === highlighted?.id);
    const next = place < 0 ? Math.min(step, 0) : place + step;
    this.#pointed = options[(next + options.length) % options.length].id;
    this.notify();
    return true;
  }

  #startingLabels() {
    const value = this.card?.value ?? this.card?.guess?.value ?? [];
    return [value].flat().map(String);
  }

  #hasChangedTicks() {
    if (this.entry !== "several") return false;
    const start = this.#startingLabels();
    return start.length !== this.ticks.size || start.some((name) => !this.ticks.has(name));
  }

  #arrange() {
    const { status } = this.#job;
    const first = new Set([...this.ticks, ...this.#startingLabels()]);
    this.#classes = arranged(status, this.chances, first);
    this.#classList = classList(status);
  }

  #forgetWork() {
    this.note = "";
    this.#clearText();
    if (this.entry === "several") this.ticks = new Set(this.#startingLabels());
  }

  #clearText() {
    if (this.text && this.entry !== "number") this.focus = "row";
    this.text = "";
    this.#isTextInDoubt = false;
    this.#hasWarned = false;
    this.#resetList();
  }

  #resetList() {
    this.#listing = "some";
    this.#pointed = null;
  }

  #focusBox() {
    this.focus = "box";
    this.notify();
    return true;
  }

  /** @param {string} note */
  #say(note) {
    this.note = note;
    this.notify();
  }
}

/** @param {T.Status} status */
const classList = ({ task, classes }) => JSON.stringify([task, classes.map(({ name }) => name)]);
