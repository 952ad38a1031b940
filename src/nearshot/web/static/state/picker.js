// Giving a row its value: one class, several labels, or a number.
//
// Typed text is never dropped, even while a save is under way. A key or a click that would save or
// tick something counts only once the row could have been read, and otherwise leaves a note.
//
// The picker decides what each key and click means, and leaves the rest to four parts:
//
//   AnswerForm     holds what has been entered, and is what the view draws.
//   AnswerGate     refuses input that came too soon.
//   AnswerSender   queues the requests.
//   TypingHandler  tells digit shortcuts from text.

import { AnswerForm } from "./answer_form.js";
import { AnswerGate } from "./answer_gate.js";
import { AnswerSender } from "./answer_sender.js";
import { TypingHandler } from "./typing.js";

/** @import { SaveHandlers } from "./answer_sender.js" */
/** @import { Job } from "./job.js" */
/** @import { KeyPress } from "./keys.js" */
/** @import { Option } from "./options.js" */
/** @import { StepQueue } from "./steps.js" */

const CHOOSE_NOTE = "Choose with ↓ and ↑, or click.";
const SAME_ROW_NOTE = "This is still the same row. If the text is meant for it, press Enter again.";
const TICK_REFUSED_NOTE = "A tick came too quickly, and was not used. Check them, and save again.";

/** The controller that turns keys and clicks into a saved value for the row on screen. */
export class Picker {
  #steps;
  #sender;
  #typing;

  /**
   * @param {Job} job
   * @param {StepQueue} steps The queue in which the picker's requests run.
   * @param {SaveHandlers} handlers
   */
  constructor(job, steps, handlers) {
    this.form = new AnswerForm(job);
    this.gate = new AnswerGate(this.form, steps.pace);
    this.#steps = steps;
    this.#sender = new AnswerSender(job, steps, this.form, handlers);
    this.#typing = new TypingHandler(this.form, steps.pace, this.gate, this.#sender);
  }

  /**
   * Tell whether the row may be left, and if so discard what was entered for it.
   *
   * Unsaved work is given up only at the second request. During a save, leaving is always allowed,
   * and nothing is discarded.
   * @param {number} time When the user asked to leave.
   */
  requestLeave(time) {
    this.#typing.endDigitRun();
    if (this.#sender.isSaving) return true;
    if (!this.gate.admitLeaving(time)) return false;
    this.form.discardWork();
    return true;
  }

  /** Put a failed request's text back in the box, unless other text has been typed since. */
  recoverFromFailure() {
    this.#sender.restoreSentText();
  }

  /**
   * Store the text box's new content, after the user has edited it.
   * @param {string} text
   * @param {number} time When the content changed.
   */
  handleInput(text, time) {
    this.#typing.handleInput(text, time);
  }

  /**
   * Act on a key, and tell whether it was used. A key that was not is left to the browser.
   * @param {KeyPress} press
   * @param {boolean} isInBox Whether the text box has the focus.
   */
  handleKey(press, isInBox) {
    const { form } = this;
    if (press.name === "character") {
      if (isInBox && !form.wasBoxEmptied) return false; // The browser types it.
      return this.#typing.handleCharacter(press);
    }
    this.#typing.endDigitRun();
    if (press.name === "enter") {
      if (!press.isRepeat) this.#handleEnter(press.time);
      return true;
    }
    const isUsingBox = isInBox || form.text !== "";
    if (press.name === "escape" && isUsingBox) {
      form.focusRequest = "row";
      form.note = "";
      this.handleInput("", press.time);
      return true;
    }
    if ((press.name === "up" || press.name === "down") && isUsingBox) {
      form.choices.moveCursor(form.buildMenu(), press.name === "up" ? -1 : 1);
      form.notify();
      return true;
    }
    if (press.name === "compose" && !isInBox) form.focusBox();
    return false;
  }

  /**
   * Choose the option that was clicked, if it is still listed and the click did not come too soon.
   * @param {string} optionId
   * @param {number} time When it was clicked.
   */
  handleOptionClick(optionId, time) {
    this.#typing.endDigitRun();
    const { options } = this.form.buildMenu();
    const option = options.find(({ id }) => id === optionId);
    if (option && this.gate.admitChoice(time)) this.#chooseOption(option);
  }

  /**
   * Save the ticks or the number, unless the box still holds a search for a label.
   * @param {number} time When the Save button was pressed.
   */
  handleSaveClick(time) {
    const { entry, trimmedText } = this.form;
    if (entry === "number" || !trimmedText) {
      this.#handleEnter(time);
    } else {
      const note = `Not saved. First choose “${trimmedText}” from the list, or clear the box.`;
      this.form.showNote(note);
    }
  }

  /**
   * Take the typed number, the highlighted option, the ticks or the prediction, or say why not.
   * @param {number} time When Enter was pressed.
   */
  #handleEnter(time) {
    const { form, gate } = this;
    const isAdmitted = form.trimmedText
      ? gate.admitChoice(time)
      : gate.admitValue(time, { isImplicit: !form.hasUnsavedWork });
    if (!isAdmitted) return;
    if (form.isTextInDoubt) {
      form.isTextInDoubt = false;
      gate.askToConfirm(SAME_ROW_NOTE, time);
      return;
    }
    const { options, highlighted } = form.buildMenu();
    if (form.entry === "number") this.#saveTypedNumber();
    else if (highlighted) this.#chooseOption(highlighted);
    else if (form.trimmedText) this.#askWhatTextMeans(options);
    else if (form.entry === "several") this.#saveTicks(time);
    else this.#savePrediction();
  }

  /** Save the typed text as the row's number, which the server parses, or ask for one. */
  #saveTypedNumber() {
    const { trimmedText } = this.form;
    if (trimmedText) this.#sender.save(trimmedText);
    else this.form.showNote("Type a number first.");
  }

  /**
   * Save the ticked labels or, if a tick was refused, first ask the user to check them.
   * @param {number} time When the user asked to save.
   */
  #saveTicks(time) {
    const { form } = this;
    if (form.areTicksInDoubt) this.gate.askToConfirm(TICK_REFUSED_NOTE, time);
    else this.#sender.save([...form.ticks]);
    form.areTicksInDoubt = false;
  }

  /** Save the model's prediction as the row's label, or say that the row has none. */
  #savePrediction() {
    const prediction = this.form.card?.guess;
    if (prediction) this.#sender.save(prediction.value);
    else this.form.showNote("This row has no guess to take. Choose a class.");
  }

  /**
   * Ask the user to choose a match, or to confirm a new class, as no option is highlighted.
   * @param {Option[]} options The options that are listed for the typed text.
   */
  #askWhatTextMeans(options) {
    const { form } = this;
    const [firstOption] = options;
    if (!firstOption) {
      form.showNote(`Not saved. ${form.noOptionsMessage}`);
    } else if (options.length > 1 || firstOption.action === "class") {
      form.showNote(CHOOSE_NOTE);
    } else if (firstOption.action === "ask position") {
      this.#chooseOption(firstOption);
    } else {
      form.choices.cursorId = firstOption.id;
      form.note = `There is no “${form.trimmedText}” yet. Press Enter again to add it.`;
      this.#steps.restartReadingTime();
    }
  }

  /**
   * Carry out an option: choose its class, add the typed class, or switch to another list.
   * @param {Option} option
   */
  #chooseOption(option) {
    const { form } = this;
    switch (option.action) {
      case "class":
        this.#chooseClass(option.name);
        break;
      case "add":
        this.#sender.addTypedClass(option.after);
        break;
      case "show all":
        this.#switchList("all");
        break;
      case "ask position":
        form.note = `Where on the scale does “${form.trimmedText}” go? ${CHOOSE_NOTE}`;
        this.#switchList("positions");
        break;
    }
  }

  /**
   * Save the row with a class or, if a row takes several labels, tick or untick that class.
   * @param {string} name
   */
  #chooseClass(name) {
    const { form } = this;
    if (form.entry === "one") this.#sender.save(name);
    else if (form.trimmedText) form.tickTypedLabel(name);
    else form.toggleTick(name);
  }

  /**
   * List all the classes, or a new level's positions, and refuse answers until that could be read.
   * @param {"all" | "positions"} mode
   */
  #switchList(mode) {
    this.form.choices.mode = mode;
    this.form.choices.cursorId = null;
    this.#steps.restartReadingTime();
  }
}
