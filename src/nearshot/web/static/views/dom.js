// Building elements. Strings only ever become text nodes, so no cell can be markup.

import { messageOf } from "../state/alerts.js";

/** @import { Children } from "#types" */
/** @typedef {Record<string, string | number | boolean | null | undefined | EventListener>} Attributes */

/**
 * @template {Element} E
 * @param {E} node
 * @param {Attributes} attributes
 * @param {Children} children
 */
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice("on".length), value);
    else if (value === true) node.setAttribute(name, "");
    else if (value !== false && value != null) node.setAttribute(name, String(value));
  }
  return show(node, children);
}

/**
 * Make an element from "tag.class.class", its attributes and listeners, and its children.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag | `${Tag}.${string}`} name
 * @param {Attributes} attributes
 * @param {Children[]} children
 */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = filled(document.createElement(/** @type {Tag} */ (tag)), attributes, children);
  node.classList.add(...classes);
  return node;
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Children[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Return an element that index.html has.
 * @param {string} selector
 */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/**
 * @param {Children} children
 * @returns {Node[]}
 */
function nodesOf(children) {
  if (children instanceof Node) return [children];
  if (typeof children === "object" && children) return children.flatMap(nodesOf);
  return children || children === 0 ? [document.createTextNode(String(children))] : [];
}

/**
 * Replace an element's children.
 * @template {Element} E
 * @param {E} node
 * @param {Children[]} children
 */
export function show(node, ...children) {
  node.replaceChildren(...nodesOf(children));
  return node;
}

/**
 * Replace only those children that differ, so that the others keep a selection, the focus and a
 * click that has begun. A listener must therefore depend on nothing that its element does not show.
 * @param {Element} node
 * @param {Children[]} children
 */
export function update(node, ...children) {
  const focused = node.contains(document.activeElement) && document.activeElement;
  const wanted = nodesOf(children);
  const present = [...node.childNodes];
  wanted.forEach((child, place) => {
    if (!present[place]) node.append(child);
    else if (!present[place].isEqualNode(child)) present[place].replaceWith(child);
  });
  for (const extra of present.slice(wanted.length)) extra.remove();
  if (focused instanceof HTMLElement && !focused.isConnected && focused.dataset.id) {
    const twin = node.querySelector(`[data-id="${CSS.escape(focused.dataset.id)}"]`);
    if (twin instanceof HTMLElement) twin.focus({ preventScroll: true });
  }
}

/**
 * Return a function that draws once for all the changes that one event makes.
 * @param {() => void} draw
 */
export function batched(draw) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    queueMicrotask(() => {
      isDue = false;
      draw();
    });
  };
}

/**
 * Set a control's value, without moving its caret if it has that value already.
 * @param {HTMLInputElement | HTMLSelectElement} control
 * @param {string} value
 */
export function setValue(control, value) {
  if (control.value !== value) control.value = value;
}

/**
 * Make a button. Its listener is told when it was pressed.
 * @param {Children} content
 * @param {(at: number) => void} onPress
 * @param {Attributes} attributes
 */
export function button(content, onPress, attributes = {}) {
  /** @param {Event} event */
  const onclick = (event) => onPress(event.timeStamp);
  return h("button", { type: "button", onclick, ...attributes }, content);
}

/**
 * @param {string} name
 * @param {HTMLElement} control
 */
export const field = (name, control) => h("label.field", {}, h("span", {}, name), control);

/**
 * Make a select's options, from pairs of a value and its words.
 * @param {string[][]} pairs
 */
export const options = (pairs) => pairs.map(([value, words]) => h("option", { value }, words));

/**
 * Make a bar from `start` to `end`, which are shares of its width.
 * @param {number} start
 * @param {number} end
 * @param {number} [mark]
 */
export function bar(start, end, mark) {
  const span = h("i");
  span.style.insetInlineStart = `${100 * start}%`;
  span.style.width = `${100 * (end - start)}%`;
  const dot = mark !== undefined && h("b");
  if (dot) dot.style.insetInlineStart = `${100 * mark}%`;
  return h("span.bar", { "aria-hidden": "true" }, span, dot);
}

/**
 * @param {string} title
 * @param {string} text
 * @param {Children[]} more
 */
export const emptyState = (title, text, ...more) =>
  h("section.empty", {}, h("h2", {}, title), h("p", {}, text), more);

/** @param {string} title */
export function loading(title, text = "") {
  const state = emptyState(title, text);
  state.prepend(h("progress", { "aria-label": title }));
  return state;
}

/**
 * Open a modal form. It stays open, and says why, for as long as `submit` throws.
 * @param {string} title
 * @param {Children} content
 * @param {string} verb
 * @param {() => Promise<unknown>} submit
 */
export function ask(title, content, verb, submit) {
  const problem = h("p.problem", { role: "alert" });
  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (form.inert) return;
    const focused = document.activeElement;
    form.inert = true; // What was typed now could not be part of the request.
    try {
      await submit();
      dialog.close();
    } catch (error) {
      form.inert = false;
      show(problem, messageOf(error));
      if (focused instanceof HTMLElement) focused.focus();
    }
  }
  const cancel = button("Cancel", () => dialog.close());
  const actions = h("div.actions", {}, cancel, h("button.primary", {}, verb));
  const form = h("form", { onsubmit }, h("h2", {}, title), content, problem, actions);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}
