// Building and updating elements. Strings only ever become text nodes, so no cell can be markup.

import { getErrorMessage } from "../state/alerts.js";

/** @import { Children } from "#types" */

/** @typedef {string | number | boolean | null | undefined | EventListener} AttributeValue */

/**
 * An element's attributes by name. A function under a name such as "onclick" is a listener. True
 * sets an empty attribute, and false, null and undefined set none.
 * @typedef {Record<string, AttributeValue>} Attributes
 */

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/**
 * Create an HTML element, as in `h("p.quiet", { dir: "auto" }, "Hello")`.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag | `${Tag}.${string}`} selector The tag, and then each CSS class after a dot.
 * @param {Attributes} attributes
 * @param {Children[]} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(/** @type {Tag} */ (tag));
  setAttributes(element, attributes);
  setChildren(element, children);
  element.classList.add(...classes);
  return element;
}

/**
 * Create an SVG element, as in `svg("circle", { r: 4 })`.
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Children[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS(SVG_NAMESPACE, tag);
  setAttributes(element, attributes);
  setChildren(element, children);
  return element;
}

/**
 * Give a new element its attributes and its event listeners.
 * @param {Element} element
 * @param {Attributes} attributes
 */
function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
}

/**
 * Return the element that matches a CSS selector. It must be one that index.html always has.
 * @param {string} selector
 */
export function findElement(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/**
 * Flatten children into a list of nodes, with text nodes for text and numbers, and no blanks.
 * @param {Children} children
 * @returns {Node[]}
 */
function toNodes(children) {
  if (children instanceof Node) return [children];
  if (Array.isArray(children)) return children.flatMap(toNodes);
  const isBlank = !children && children !== 0;
  return isBlank ? [] : [document.createTextNode(String(children))];
}

/**
 * Replace all of an element's children.
 * @param {Element} element
 * @param {Children[]} children
 */
export function setChildren(element, ...children) {
  element.replaceChildren(...toNodes(children));
}

/**
 * Give an element new children, but keep each old child that equals the new one at its position.
 *
 * A child that is kept keeps its selection, the focus and any click that has begun. It also keeps
 * its old listeners, which must therefore depend on nothing that the child does not show. If the
 * focused element is replaced, the focus goes to the new one with the same `data-id`.
 * @param {Element} element
 * @param {Children[]} children
 */
export function updateChildren(element, ...children) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  const newNodes = toNodes(children);
  const oldNodes = [...element.childNodes];
  for (const [index, newNode] of newNodes.entries()) {
    const oldNode = oldNodes[index];
    if (!oldNode) element.append(newNode);
    else if (!oldNode.isEqualNode(newNode)) oldNode.replaceWith(newNode);
  }
  for (const surplusNode of oldNodes.slice(newNodes.length)) surplusNode.remove();
  if (focused instanceof HTMLElement && !focused.isConnected && focused.dataset.id) {
    const replacement = element.querySelector(`[data-id="${CSS.escape(focused.dataset.id)}"]`);
    if (replacement instanceof HTMLElement) replacement.focus({ preventScroll: true });
  }
}

/**
 * Return a function that schedules `draw` as a microtask, so that one event causes only one draw.
 * @param {() => void} draw
 */
export function batchDraws(draw) {
  let isScheduled = false;
  return () => {
    if (isScheduled) return;
    isScheduled = true;
    queueMicrotask(() => {
      isScheduled = false;
      draw();
    });
  };
}

/**
 * Set a control's value, unless it has that value already, so that its caret does not move.
 * @param {HTMLInputElement | HTMLSelectElement} control
 * @param {string} value
 */
export function setControlValue(control, value) {
  if (control.value !== value) control.value = value;
}

/**
 * Create a button that calls `onPress` with the time of each click, and submits no form.
 * @param {Children} content
 * @param {(time: number) => void} onPress
 * @param {Attributes} attributes
 */
export function createButton(content, onPress, attributes = {}) {
  return h(
    "button",
    { type: "button", onclick: (event) => onPress(event.timeStamp), ...attributes },
    content,
  );
}

/**
 * Create a `<label>` that holds a caption and the form control that it names.
 * @param {string} caption
 * @param {HTMLElement} control
 */
export function createField(caption, control) {
  return h("label.field", {}, h("span", {}, caption), control);
}

/**
 * Create the `<option>` elements of a `<select>`.
 * @param {string[][]} pairs The value and the text of each option.
 */
export function createSelectOptions(pairs) {
  return pairs.map(([value, text]) => h("option", { value }, text));
}

/**
 * Create a horizontal bar that is filled from `start` to `end`. Positions run from 0 to 1.
 * @param {number} start
 * @param {number} end
 * @param {number} [dotPosition] Where to put a dot, such as for an estimate within its interval.
 */
export function createBar(start, end, dotPosition) {
  const fill = h("i");
  fill.style.insetInlineStart = `${100 * start}%`;
  fill.style.width = `${100 * (end - start)}%`;
  const bar = h("span.bar", { "aria-hidden": "true" }, fill);
  if (dotPosition !== undefined) {
    const dot = h("b");
    dot.style.insetInlineStart = `${100 * dotPosition}%`;
    bar.append(dot);
  }
  return bar;
}

/**
 * Create the heading and the paragraph that stand in for content when there is none to show.
 * @param {string} title
 * @param {string} text
 */
export function createEmptyState(title, text) {
  return h("section.empty", {}, h("h2", {}, title), h("p", {}, text));
}

/**
 * Create a progress bar, a heading and a paragraph that stand in for content while it loads.
 * @param {string} title
 * @param {string} text
 */
export function createLoadingState(title, text = "") {
  const section = createEmptyState(title, text);
  section.prepend(h("progress", { "aria-label": title }));
  return section;
}

/**
 * Open a modal form, which closes once `submit` succeeds and otherwise shows why it failed.
 * @param {string} title
 * @param {Children} content
 * @param {string} submitText The text of the button that submits the form.
 * @param {() => Promise<unknown>} submit
 */
export function openFormDialog(title, content, submitText, submit) {
  const errorLine = h("p.problem", { role: "alert" });

  /**
   * Call `submit` with the form locked. Then close the dialog, or unlock it and show the error.
   * @param {Event} event
   */
  async function handleSubmit(event) {
    event.preventDefault();
    if (form.inert) return;
    const focused = document.activeElement;
    form.inert = true; // Anything typed from here on could not be part of the request.
    try {
      await submit();
      dialog.close();
    } catch (error) {
      form.inert = false;
      setChildren(errorLine, getErrorMessage(error));
      if (focused instanceof HTMLElement) focused.focus();
    }
  }

  const cancelButton = createButton("Cancel", () => dialog.close());
  const actions = h("div.actions", {}, cancelButton, h("button.primary", {}, submitText));
  const heading = h("h2", {}, title);
  const form = h("form", { onsubmit: handleSubmit }, heading, content, errorLine, actions);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}
