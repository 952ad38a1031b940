// What a character key does in a picker: choose a class if it is a digit, or go into the text box.
//
// A digit acts at once, so that labelling takes one key a row. But it may be the start of a name,
// such as "2fa problem". If other characters follow closely, the digit's save or tick is reverted,
// and all the characters go into the box.

import { DigitRun } from "./digit_run.js";

/** @import { AnswerForm } from "./answer_form.js" */
/** @import { AnswerGate } from "./answer_gate.js" */
/** @import { AnswerSender } from "./answer_sender.js" */
/** @import { KeyPress } from "./keys.js" */
/** @import { PaceGuard } from "./pace.js" */

const REVERTED_NOTE = "More keys followed that digit, so all of them went into the box instead.";

/** The handler of a picker's character keys, and of edits to its text box. */
export class TypingHandler {
  #form;
  #pace;
  #gate;
  #sender;
  /** @type {DigitRun | null} The latest digits, while no other input has followed them. */
  #digitRun = null;

  /**
   * @param {AnswerForm} form
   * @param {PaceGuard} pace
   * @param {AnswerGate} gate
   * @param {AnswerSender} sender
   */
  constructor(form, pace, gate, sender) {
    this.#form = form;
    this.#pace = pace;
    this.#gate = gate;
    this.#sender = sender;
  }

  /** Forget the latest digits, so that no later key can turn them into text. */
  endDigitRun() {
    this.#digitRun = null;
  }

  /**
   * Store the box's new content, and clear the note unless it is about this very typing.
   * @param {string} text
   * @param {number} time When the content changed.
   */
  handleInput(text, time) {
    const form = this.#form;
    this.endDigitRun();
    form.setText(text);
    const isInRefusedRun = this.#pace.extendRefusedRun(time);
    if (!isInRefusedRun && form.note !== REVERTED_NOTE) form.note = "";
    form.notify();
  }

  /**
   * Use a character key as a shortcut or add it to the box, and tell whether it was used.
   * @param {KeyPress} press
   */
  handleCharacter(press) {
    const form = this.#form;
    const { character } = press;
    if (press.isRepeat && character !== " ") return true;

    const className = form.text ? null : form.choices.findShortcutClass(press);
    const isShortcut = className !== null;
    const run = this.#digitRun;
    if (run?.isContinuedBy(press, isShortcut)) {
      this.#continueDigitRun(run, press, className);
    } else if (!form.text && character === " ") {
      return false; // The browser scrolls.
    } else if (!form.text && character === "/") {
      form.focusBox();
    } else if (isShortcut) {
      this.#startDigitRun(className, press);
    } else {
      this.#typeIntoBox(form.text + character, press.time);
    }
    return true;
  }

  /**
   * Save or tick the class that a digit chose, in a way that can be reverted if more keys follow.
   * @param {string} className
   * @param {KeyPress} press
   */
  #startDigitRun(className, press) {
    const form = this.#form;
    const savesRow = form.entry !== "several";
    const run = new DigitRun(press, { savesRow, isNumericScale: form.choices.isNumericScale });
    this.#digitRun = run;
    if (!this.#gate.admitChoice(press.time)) return;
    if (savesRow) {
      const revokeSave = this.#sender.saveRevocably(className, run);
      run.revert = () => {
        form.note = REVERTED_NOTE;
        revokeSave();
      };
    } else {
      const ticksBefore = new Set(form.ticks);
      run.revert = () => {
        form.ticks = ticksBefore;
      };
      form.toggleTick(className);
    }
  }

  /**
   * Take a key that closely follows some digits as another tick, as a bounce, or as text.
   * @param {DigitRun} run
   * @param {KeyPress} press
   * @param {string | null} className The class that the key would choose by itself, if any.
   */
  #continueDigitRun(run, press, className) {
    const takesSeveral = this.#form.entry === "several";
    // Several labels are ticked in a row. For one class, the same key again is a bounce.
    const isStillShortcut = takesSeveral || run.text.endsWith(press.character);
    if (className === null || !isStillShortcut) {
      run.revert();
      this.#typeIntoBox(run.text + press.character, press.time);
      return;
    }
    // This makes the gate refuse the bounce, with its usual note.
    if (!takesSeveral) this.#pace.markRefused(press.time);
    if (this.#gate.admitChoice(press.time)) this.#form.toggleTick(className);
    run.append(press);
  }

  /**
   * Make `text` the content of the box and move the focus there, as if it had been typed in it.
   * @param {string} text
   * @param {number} time When its last character was typed.
   */
  #typeIntoBox(text, time) {
    this.#form.focusRequest = "box";
    this.handleInput(text, time);
  }
}
