// Building elements. Strings only ever become text nodes, so no cell can be markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return show(node, children);
}

/** An element from "tag.class.class", its attributes and listeners, and its children. */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  return filled(node, attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function show(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

/** Like `show`, but what has not changed keeps its focus and its selection. */
export function update(node, ...children) {
  const next = show(node.cloneNode(), children);
  if (!next.isEqualNode(node)) show(node, [...next.childNodes]);
}

export function button(name, onclick, attributes = {}, ...more) {
  return h("button", { type: "button", onclick, ...attributes }, name, ...more);
}

export function field(name, control) {
  return h("label.field", {}, h("span", {}, name), control);
}

export function select(options, chosen, attributes = {}) {
  const each = options.map(([value, name]) =>
    h("option", { value, selected: value === chosen }, name),
  );
  return h("select", attributes, each);
}

/** A bar from `start` to `end`, which are shares of its width. */
export function bar(start, end, mark) {
  const part = (name, left, width) => {
    const node = h(name);
    node.style.insetInlineStart = `${100 * left}%`;
    if (width !== undefined) node.style.width = `${100 * width}%`;
    return node;
  };
  const parts = [part("i", start, end - start), mark !== undefined && part("b", mark)];
  return h("span.bar", { "aria-hidden": "true" }, parts);
}

export function emptyState(title, text, ...more) {
  return h("section.empty", {}, h("h2", {}, title), h("p", {}, text), more);
}

export function loading(title, text = "") {
  const state = emptyState(title, text);
  state.prepend(h("progress", { "aria-label": title }));
  return state;
}

/** A modal form. It stays open, and says why, for as long as `submit` throws. */
export function ask(title, content, verb, submit) {
  const problem = h("p.problem", { role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      await submit();
      dialog.close();
    } catch (error) {
      show(problem, error.message);
    }
  };
  const cancel = button("Cancel", () => dialog.close());
  const actions = h("div.actions", {}, cancel, h("button.primary", {}, verb));
  const form = h("form", { onsubmit }, h("h2", {}, title), content, problem, actions);
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}
