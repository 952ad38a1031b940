// Giving a row its value: one class, several labels, or a number.
//
// Typed text is never dropped, even while a save is under way. A key or a click that would save
// or tick something counts only once the row could have been read, and otherwise leaves a note.

import { Choices } from "./choices.js";
import { DigitRun } from "./digit_run.js";
import { Observable } from "./observable.js";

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

const TOO_SOON = "That came too quickly to be meant for this row, so it was not used.";
const TAKEN_BACK = "More keys followed that digit, so all of them went into the box instead.";
const UNSAVED = "This row is not saved. Press Enter to save it, or ask once more to leave it so.";
const SAME_ROW = "This is still the same row. If the text is meant for it, press Enter again.";
const NO_PICTURE = "The picture did not load, so this row takes no label. Reload, or skip it.";
const TICK_REFUSED = "A tick came too quickly, and was not used. Check them, and save again.";
/** These scripts are typed through an input method, which works only while a box has the focus. */
const COMPOSED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}]/u;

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
  /** The view sets this when the row's picture failed to load, so that nobody has seen it. */
  lacksPicture = false;

  #job;
  #steps;
  #owner;
  #choices;
  /** @type {DigitRun | null} */
  #run = null;
  #isSaving = false;
  #sentText = "";
  #isTextInDoubt = false;
  #areTicksInDoubt = false;
  #hasWarned = false;
  /** Whether the box has the focus only because it had text, so that digits are still keys. */
  #wasEmptied = false;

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
    this.#choices = new Choices(job);
  }

  get entry() {
    return this.#job.status.entry;
  }

  /** @returns {Option[]} */
  get options() {
    if (!this.card || this.entry === "number") return [];
    return this.#choices.options(this.#query, this.#markedLabels());
  }

  /** The option that Enter takes. */
  get highlighted() {
    return this.#choices.highlightedIn(this.options);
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
    return this.card !== null && this.#choices.isOutdated;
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
    this.#choices.reset();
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
      this.#askAgain(UNSAVED, at);
      return false;
    }
    if (this.hasWork && !this.#steps.pace.admits(at)) return false;
    this.#forgetWork();
    return true;
  }

  /**
   * Tell whether an answer given now counts, and say so if it does not.
   * @param {number} at
   * @param {boolean} isBare Whether it names no value, and so may be the last key over again.
   */
  admits(at, isBare = false) {
    const isAdmitted = this.#steps.pace.admits(at, isBare) && this.card !== null;
    if (!isAdmitted && this.text) this.focus = "selection";
    // A note that is there already says what to do next.
    this.#say(isAdmitted ? "" : this.note || TOO_SOON);
    return isAdmitted;
  }

  /** Give back the text of an answer that failed, unless text for the next row has taken its place. */
  recover() {
    this.note = "";
    this.#isTextInDoubt = this.text !== "";
    if (!this.text && this.#sentText) {
      this.text = this.#sentText;
      this.#wasEmptied = false;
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
    this.#wasEmptied = !text;
    this.text = text;
    this.#run = null;
    this.#hasWarned = false;
    if (!text) this.#isTextInDoubt = false;
    this.#choices.reset();
    const isRefused = this.#steps.pace.noteTyping(at);
    if (!isRefused && this.note !== TAKEN_BACK) this.note = "";
    this.notify();
  }

  /** Go to the box on purpose, so that digits too are text. */
  focusBox() {
    this.#wasEmptied = false;
    this.focus = "box";
    this.notify();
  }

  /**
   * Act on a key, and tell whether it was used. One that is not is left to the browser.
   * @param {Press} press
   * @param {boolean} isInBox
   */
  press(press, isInBox) {
    if (press.name === "character") {
      return (!isInBox || this.#wasEmptied) && this.#pressCharacter(press);
    }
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
      this.#choices.point(this.options, press.name === "up" ? -1 : 1);
      this.notify();
      return true;
    }
    if (press.name === "compose" && !isInBox) this.focusBox();
    return false;
  }

  /**
   * @param {string} id An option's.
   * @param {number} at
   */
  click(id, at) {
    this.#run = null;
    const option = this.options.find((one) => one.id === id);
    if (option && this.#admitsChoice(at)) this.#take(option);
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

  /**
   * Tell whether a value given now counts. Unlike a skip, it needs the row's picture.
   * @param {number} at
   */
  #admitsValue(at, isBare = false) {
    if (!this.admits(at, isBare)) return false;
    if (this.lacksPicture) this.#say(NO_PICTURE);
    return !this.lacksPicture;
  }

  /**
   * Tell whether the choice of a class counts. If a tick does not, the others are then in doubt.
   * @param {number} at
   */
  #admitsChoice(at) {
    const isAdmitted = this.#admitsValue(at);
    if (!isAdmitted && this.entry === "several") this.#areTicksInDoubt = true;
    return isAdmitted;
  }

  /** @param {Press} press */
  #pressCharacter(press) {
    const { character, at } = press;
    const name = this.text ? null : this.#choices.shortcut(press);
    const run = this.#run?.includes(press, name !== null) ? this.#run : null;
    if (press.isRepeat && character !== " ") return true;
    if (!run && !this.text && character === " ") return false;

    if (!run && !this.text && character === "/") {
      this.focusBox();
    } else if (name !== null && !run) {
      this.#startRun(name, press);
    } else if (name !== null && run && (this.entry === "several" || run.text.endsWith(character))) {
      // Several labels are ticked in a row. For one, the same key again is a bounce.
      if (this.entry !== "several") this.#steps.pace.refuse(at);
      if (this.#admitsChoice(at)) this.#toggle(name);
      run.add(press);
    } else {
      run?.takeBack();
      this.focus = "box";
      this.type((run?.text ?? this.text) + character, at);
    }
    return true;
  }

  /**
   * Act on a digit at once, in a way that can be taken back if more keys follow.
   * @param {string} name
   * @param {Press} press
   */
  #startRun(name, press) {
    const saves = this.entry !== "several";
    const run = new DigitRun(press, { saves, isScale: this.#choices.isScale });
    this.#run = run;
    if (!this.#admitsChoice(press.at)) return;
    if (saves) {
      this.#saveForNow(name, run);
    } else {
      const before = new Set(this.ticks);
      run.takeBack = () => (this.ticks = before);
      this.#toggle(name);
    }
  }

  /**
   * @param {string} name
   * @param {DigitRun} run
   */
  #saveForNow(name, run) {
    const { save, retract } = this.#owner;
    let isTakenBack = false;
    let isSaved = false;
    if (!retract) this.note = `Saving “${name}”…`;
    this.#submit(async () => {
      if (!retract) await run.untilOver(this.#job.clock);
      if (isTakenBack) return;
      await save(name);
      isSaved = true;
    });
    run.takeBack = () => {
      isTakenBack = true;
      this.note = TAKEN_BACK;
      this.#steps.run(async () => (isSaved ? retract?.() : undefined));
    };
  }

  /** @param {number} at */
  #pressEnter(at) {
    const isAdmitted = this.#query ? this.#admitsChoice(at) : this.#admitsValue(at, !this.hasWork);
    if (!isAdmitted) return;
    const { highlighted } = this;
    const guess = this.card?.guess;
    if (this.#isTextInDoubt) {
      this.#isTextInDoubt = false;
      this.#askAgain(SAME_ROW, at);
    } else if (this.entry === "number") {
      if (this.#query) this.#save(this.#query);
      else this.#say("Type a number first.");
    } else if (highlighted) this.#take(highlighted);
    else if (this.#query) this.#askWhatIsMeant();
    else if (this.entry === "several") this.#saveTicks(at);
    else if (guess) this.#save(guess.value);
    else this.#say("This row has no guess to take. Choose a class.");
  }

  /** @param {number} at */
  #saveTicks(at) {
    if (this.#areTicksInDoubt) this.#askAgain(TICK_REFUSED, at);
    else this.#save([...this.ticks]);
    this.#areTicksInDoubt = false;
  }

  /**
   * Say why something was not done, and do not let a double press do it.
   * @param {string} note
   * @param {number} at
   */
  #askAgain(note, at) {
    this.#steps.pace.refuse(at);
    this.#say(note);
  }

  #askWhatIsMeant() {
    const [first, ...others] = this.options;
    if (!first) this.#say(`Not saved. ${this.noMatch}`);
    else if (others.length || first.action === "class") this.#say("Choose with ↓ and ↑, or click.");
    else if (first.action === "ask place") this.#take(first);
    else {
      this.#choices.pointed = first.id;
      this.note = `There is no “${this.#query}” yet. Press Enter again to add it.`;
      this.#steps.showAnew();
    }
  }

  /** @param {Option} option */
  #take(option) {
    if (option.action === "add") this.#add(option.after);
    else if (option.action === "class" && this.entry === "one") this.#save(option.name);
    else if (option.action === "class" && this.#query) this.#tick(option.name);
    else if (option.action === "class") this.#toggle(option.name);
    else {
      this.#choices.listing = option.action === "show all" ? "all" : "places";
      this.#choices.pointed = null;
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

  #markedLabels() {
    return new Set([...this.ticks, ...this.#startingLabels()]);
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
    this.#choices.arrange(this.chances, this.#markedLabels());
  }

  #forgetWork() {
    this.note = "";
    this.#areTicksInDoubt = false;
    this.#clearText();
    if (this.entry === "several") this.ticks = new Set(this.#startingLabels());
  }

  #clearText() {
    if (this.text && this.entry !== "number" && !COMPOSED.test(this.text)) this.focus = "row";
    this.#wasEmptied = true;
    this.text = "";
    this.#isTextInDoubt = false;
    this.#hasWarned = false;
    this.#choices.reset();
  }

  /** @param {string} note */
  #say(note) {
    this.note = note;
    this.notify();
  }
}
