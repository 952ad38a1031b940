// Drawing a picker, and passing it the keys. Label and Review's dialog share this.

import { readPress } from "../state/keys.js";
import { chance, count, spell } from "../formatting.js";
import { bar, button, h, setValue, update } from "./dom.js";

/** @import { Status } from "#types" */
/** @import { Job } from "../state/job.js" */
/** @import { Press } from "../state/keys.js" */
/** @import { Option } from "../state/options.js" */
/** @import { Picker } from "../state/picker.js" */
/** @import { Steps } from "../state/steps.js" */

/**
 * @typedef {object} Answering
 * @property {Job} job
 * @property {Picker} picker
 * @property {Steps} steps
 * @property {(press: Press, isInBox: boolean) => boolean} press
 */

/**
 * Make the picker's elements. The box is made once, so that typing goes on from row to row.
 * @param {Answering} state
 * @param {HTMLElement} row It has the focus while nothing is being typed.
 * @param {AbortSignal} signal
 */
export function pickerView(state, row, signal) {
  const { job, picker, steps } = state;
  /** @type {HTMLInputElement} */
  const box = h("input", {
    dir: "auto",
    maxlength: 200,
    autocomplete: "off",
    onclick: () => picker.focusBox(),
    oninput: (event) => picker.type(box.value, event.timeStamp),
  });
  const list = h("div.choices", { role: "group", "aria-label": "Classes" });
  const hint = h("p.quiet");
  const save = button("", (at) => picker.clickSave(at), { class: "primary" });
  const note = h("p.note", { role: "status" });
  let reportedScreen = -1;

  function draw() {
    setValue(box, picker.text);
    update(note, picker.note);
    // The list is about to be replaced, and drawing it twice would only delay the next row.
    if (!steps.isBusy || picker.text) drawList();
    moveFocus();
    reportWhenPainted();
  }

  function drawList() {
    const { options, highlighted, entry } = picker;
    describeBox(box, picker, job.status);
    update(
      list,
      options.map((option) => choice(picker, option, option.id === highlighted?.id)),
    );
    list.querySelector(".active")?.scrollIntoView({ block: "nearest" });
    list.hidden = !options.length;
    update(hint, hintFor(picker, options));
    update(save, saveWords(picker), h("kbd", {}, "Enter"));
    save.hidden = entry === "one";
  }

  function moveFocus() {
    if (picker.focus === "row") row.focus({ preventScroll: true });
    else if (picker.focus) box.focus();
    if (picker.focus === "selection") box.select();
    picker.focus = null;
  }

  /** A row can be read only once it is painted, and a picture only once it has loaded. */
  async function reportWhenPainted() {
    const { screen } = steps;
    if (steps.isBusy || screen === reportedScreen) return;
    reportedScreen = screen;
    const images = [...row.querySelectorAll("img")];
    await Promise.allSettled(images.map((image) => image.decode()));
    if (screen === steps.screen) picker.lacksPicture = images.some((image) => !image.naturalWidth);
    requestAnimationFrame(() => signal.aborted || steps.markShown(screen, performance.now()));
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const press = readPress(event);
    const isOnControl = event.target instanceof Element && event.target.matches("button, a");
    if (!press || (isOnControl && (press.name === "enter" || press.character === " "))) return;
    if (state.press(press, event.target === box)) event.preventDefault();
  }

  drawList();
  return { node: h("div.picker", {}, box, list, hint, save), box, list, note, draw, onKey };
}

/**
 * @param {HTMLInputElement} box
 * @param {Picker} picker
 * @param {Status} status
 */
function describeBox(box, { entry }, { target, classes, order, fixedClasses }) {
  const noun = order === "none" ? "class" : "level";
  const purpose = `${fixedClasses ? "Find" : "Find or add"} a ${noun}`;
  const prompt = classes.length ? `${purpose}: just type` : `Type the name of a ${noun}`;
  const isNumber = entry === "number";
  box.className = isNumber ? "number" : "";
  box.inputMode = isNumber ? "decimal" : "text";
  box.ariaLabel = isNumber ? target : purpose;
  box.placeholder = isNumber ? target : prompt;
}

/**
 * @param {Picker} picker
 * @param {Option[]} options
 */
function hintFor({ card, entry, noMatch }, options) {
  if (!card || options.length) return "";
  if (entry !== "number") return noMatch;
  if (!card.guess) return "";
  const { value, lower, upper } = card.guess;
  const range = lower !== null && upper !== null && `, likely ${spell(lower)} to ${spell(upper)}`;
  return `The guess is ${spell(value)}${range || ""}.`;
}

/** @param {Picker} picker */
function saveWords({ entry, ticks }) {
  if (entry !== "several") return "Save";
  return ticks.size ? `Save ${count(ticks.size, "label")}` : "None of these";
}

/**
 * @param {Picker} picker
 * @param {Option} option
 * @param {boolean} isActive
 */
function choice(picker, { id, action, name, description, key, keyNeedsEnter }, isActive) {
  /** @param {number} at */
  const onPress = (at) => picker.click(id, at);
  const enter = h("kbd", {}, "Enter");
  const active = isActive ? " active" : "";
  if (action !== "class") {
    const content = [h("bdi.words", {}, name), isActive && enter];
    return button(content, onPress, { class: `choice more${active}`, "data-id": id });
  }
  const { card, entry, ticks, text } = picker;
  const isGuess = entry === "one" && card?.guess?.value === name;
  const share = picker.chances.get(name);
  const about = description && h("span.quiet", { dir: "auto" }, description);
  const content = [
    key && h("kbd", {}, keyNeedsEnter ? `${key} ↵` : key),
    h("span.words", {}, h("bdi.name", {}, name), about),
    (isActive || (isGuess && !text.trim())) && enter,
    share !== undefined && h("span.chance", {}, chance(share), bar(0, share)),
  ];
  return button(content, onPress, {
    class: `choice${isGuess ? " guess" : ""}${active}`,
    "aria-pressed": String(entry === "several" ? ticks.has(name) : card?.value === name),
    "data-id": id,
    title: description || null,
  });
}
