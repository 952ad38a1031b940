// Drawing a picker, and passing it keys and clicks. The Label view and Review's dialog share this.

import { formatCount, formatProbability, formatValue } from "../formatting.js";
import { parseKeyEvent } from "../state/keys.js";
import { createBar, createButton, h, setControlValue, updateChildren } from "./dom.js";
import { MAX_NAME_LENGTH } from "../limits.js";

/** @import { CardGuess, Status } from "#types" */
/** @import { AnswerForm } from "../state/answer_form.js" */
/** @import { Job } from "../state/job.js" */
/** @import { KeyPress } from "../state/keys.js" */
/** @import { Option } from "../state/options.js" */
/** @import { Picker } from "../state/picker.js" */
/** @import { StepQueue } from "../state/steps.js" */

/**
 * The state that a picker belongs to: a `LabelState` or a `Correction`.
 * @typedef {object} PickerOwner
 * @property {Job} job
 * @property {Picker} picker
 * @property {StepQueue} steps
 * @property {(press: KeyPress, isInBox: boolean) => boolean} handleKey
 */

/**
 * Create a picker's elements. Return them, with the functions that redraw them and take its keys.
 *
 * The text box is created only once, so that typing goes on from row to row. `noteLine` is not
 * inside `element`, and is for the caller to place.
 * @param {PickerOwner} owner
 * @param {HTMLElement} rowElement The row's content, which has the focus while nothing is typed.
 * @param {AbortSignal} signal Aborts when the picker leaves the screen.
 */
export function createPickerView(owner, rowElement, signal) {
  const { job, picker, steps } = owner;
  const { form } = picker;
  /** @type {HTMLInputElement} */
  const textBox = h("input", {
    dir: "auto",
    maxlength: MAX_NAME_LENGTH,
    autocomplete: "off",
    onclick: () => form.focusBox(),
    oninput: (event) => picker.handleInput(textBox.value, event.timeStamp),
  });
  const optionList = h("div.choices", { role: "group", "aria-label": "Classes" });
  const hintLine = h("p.quiet");
  const saveButton = createButton("", (time) => picker.handleSaveClick(time), { class: "primary" });
  const noteLine = h("p.note", { role: "status" });
  let reportedScreenVersion = -1;

  /** Bring the picker's elements and the focus up to date, and report once they are painted. */
  function draw() {
    setControlValue(textBox, form.text);
    updateChildren(noteLine, form.note);
    // A running step is about to replace the list, so drawing it would only delay the next row.
    if (!steps.isBusy || form.text) drawControls();
    applyFocusRequest();
    reportWhenPainted();
  }

  /** Draw the box's prompt, the list of options, the hint below it, and the Save button. */
  function drawControls() {
    const { options, highlighted } = form.buildMenu();
    configureTextBox(textBox, job.status);
    const buttons = options.map((option) =>
      createOptionButton(picker, option, { isHighlighted: option === highlighted }),
    );
    updateChildren(optionList, buttons);
    optionList.querySelector(".active")?.scrollIntoView({ block: "nearest" });
    optionList.hidden = options.length === 0;
    updateChildren(hintLine, getHint(form, options));
    updateChildren(saveButton, getSaveButtonText(form), h("kbd", {}, "Enter"));
    saveButton.hidden = form.entry === "one";
  }

  /** Move the focus to where the form asks for it, if anywhere, and clear that request. */
  function applyFocusRequest() {
    if (form.focusRequest === "row") rowElement.focus({ preventScroll: true });
    else if (form.focusRequest) textBox.focus();
    if (form.focusRequest === "selection") textBox.select();
    form.focusRequest = null;
  }

  /** Tell the step queue when a new screen has been painted, with any image, and so can be read. */
  async function reportWhenPainted() {
    const { screenVersion } = steps;
    if (steps.isBusy || screenVersion === reportedScreenVersion) return;
    reportedScreenVersion = screenVersion;
    const images = [...rowElement.querySelectorAll("img")];
    await Promise.allSettled(images.map((image) => image.decode()));
    if (screenVersion === steps.screenVersion) {
      form.isImageMissing = images.some((image) => !image.naturalWidth);
    }
    requestAnimationFrame(() => {
      if (!signal.aborted) steps.markPainted(screenVersion, performance.now());
    });
  }

  /**
   * Pass a key to the picker's owner, unless it is an Enter or a Space on a button or a link.
   * @param {KeyboardEvent} event
   */
  function handleKeyDown(event) {
    const press = parseKeyEvent(event);
    if (!press) return;
    const isOnControl = event.target instanceof Element && event.target.matches("button, a");
    if (isOnControl && (press.name === "enter" || press.character === " ")) return;
    const wasUsed = owner.handleKey(press, event.target === textBox);
    if (wasUsed) event.preventDefault();
  }

  drawControls();
  const element = h("div.picker", {}, textBox, optionList, hintLine, saveButton);
  return { element, textBox, optionList, noteLine, draw, handleKeyDown };
}

/**
 * Set the text box's style, keyboard, accessible name and placeholder, for a number or for a class.
 * @param {HTMLInputElement} textBox
 * @param {Status} status
 */
function configureTextBox(textBox, { entry, target, classes, order, fixedClasses }) {
  const noun = order === "none" ? "class" : "level";
  const purpose = `${fixedClasses ? "Find" : "Find or add"} a ${noun}`;
  const prompt = classes.length > 0 ? `${purpose}: just type` : `Type the name of a ${noun}`;
  const isNumber = entry === "number";
  textBox.className = isNumber ? "number" : "";
  textBox.inputMode = isNumber ? "decimal" : "text";
  textBox.ariaLabel = isNumber ? target : purpose;
  textBox.placeholder = isNumber ? target : prompt;
}

/**
 * Return the text that stands in for an empty list: why it is empty, the predicted number, or "".
 * @param {AnswerForm} form
 * @param {Option[]} options The options that are listed.
 */
function getHint({ card, entry, noOptionsMessage }, options) {
  if (!card || options.length > 0) return "";
  if (entry !== "number") return noOptionsMessage;
  return card.guess ? describePredictedNumber(card.guess) : "";
}

/**
 * Return a sentence that gives a predicted number, and its interval if it has one.
 * @param {CardGuess} prediction
 */
function describePredictedNumber({ value, lower, upper }) {
  const start = `The guess is ${formatValue(value)}`;
  if (lower === null || upper === null) return `${start}.`;
  return `${start}, likely ${formatValue(lower)} to ${formatValue(upper)}.`;
}

/**
 * Return the Save button's text, which counts the ticks if a row takes several labels.
 * @param {AnswerForm} form
 */
function getSaveButtonText({ entry, ticks }) {
  if (entry !== "several") return "Save";
  return ticks.size > 0 ? `Save ${formatCount(ticks.size, "label")}` : "None of these";
}

/**
 * Create an option's button. A class's also shows its key, description and predicted probability.
 * @param {Picker} picker
 * @param {Option} option
 * @param {{ isHighlighted: boolean }} state Whether this is the option that Enter takes.
 */
function createOptionButton(picker, option, { isHighlighted }) {
  const { id, action, name, description, key, keyNeedsEnter } = option;

  /**
   * Tell the picker that this option was clicked at `time`.
   * @param {number} time
   */
  function handlePress(time) {
    picker.handleOptionClick(id, time);
  }

  const enterKeyCap = h("kbd", {}, "Enter");
  const highlightClass = isHighlighted ? " active" : "";
  if (action !== "class") {
    return createButton([h("bdi.words", {}, name), isHighlighted && enterKeyCap], handlePress, {
      class: `choice more${highlightClass}`,
      "data-id": id,
    });
  }
  const { card, entry, ticks, trimmedText, probabilities } = picker.form;
  const isPrediction = entry === "one" && card?.guess?.value === name;
  const isTakenByEnter = isHighlighted || (isPrediction && !trimmedText);
  const isChosen = entry === "several" ? ticks.has(name) : card?.value === name;
  const probability = probabilities.get(name);
  const descriptionText = description && h("span.quiet", { dir: "auto" }, description);
  const content = [
    key && h("kbd", {}, keyNeedsEnter ? `${key} ↵` : key),
    h("span.words", {}, h("bdi.name", {}, name), descriptionText),
    isTakenByEnter && enterKeyCap,
    probability !== undefined &&
      h("span.chance", {}, formatProbability(probability), createBar(0, probability)),
  ];
  return createButton(content, handlePress, {
    class: `choice${isPrediction ? " guess" : ""}${highlightClass}`,
    "aria-pressed": String(isChosen),
    "data-id": id,
    title: description || null,
  });
}
