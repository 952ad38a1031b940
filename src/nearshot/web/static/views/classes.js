// The classes: what they mean, how common they are, and changing them.

import { ask, bar, button, emptyState, field, h, select, show, update } from "./dom.js";
import { excerpt } from "./row.js";
import { call, changeClass, job, refreshing, reporting, warn } from "./server.js";
import { count, number, percent, range } from "./words.js";

const input = (attributes) => h("input", { dir: "auto", autocomplete: "off", ...attributes });
const named = (name) => job.status.classes.find((one) => one.name === name);

function edit(old) {
  const seen = named(old).description;
  const name = input({
    value: old,
    required: true,
    maxlength: 200,
    disabled: job.status.fixedClasses,
  });
  const description = input({ value: seen, maxlength: 2000 });
  ask(`Edit “${old}”`, [field("Name", name), field("Description", description)], "Save", () =>
    changeClass({ action: "edit", old, seen, name: name.value, description: description.value }),
  );
}

function merge(old) {
  const others = job.status.classes.filter(({ name }) => name !== old);
  const into = select([["", "Choose a class"], ...others.map(({ name }) => [name, name])], "", {
    required: true,
  });
  const effect = h(
    "p",
    {},
    `Its ${count(named(old).count, "label")} will move there. This cannot be undone.`,
  );
  ask(`Merge “${old}”`, [field("Into", into), effect], "Merge", () =>
    changeClass({ action: "remove", old, into: into.value }),
  );
}

function remove(old) {
  const effect = `It will be taken off ${count(named(old).count, "labelled row")}. This cannot be undone.`;
  ask(`Remove “${old}”?`, h("p", {}, effect), "Remove", () =>
    changeClass({ action: "remove", old }),
  );
}

function addForm() {
  const name = input({ required: true, maxlength: 200 });
  const description = input({ maxlength: 2000 });
  const onsubmit = reporting(async (event) => {
    event.preventDefault();
    await changeClass({ action: "add", name: name.value, description: description.value });
    warn("action");
    event.target.reset();
    name.focus();
  });
  const fields = [
    field("New class", name),
    field("What belongs in it (optional, and it helps the guesses)", description),
  ];
  return h("form.toolbar.adding", { onsubmit }, fields, h("button.primary", {}, "Add"));
}

function table(shares) {
  const { classes, fixedClasses } = job.status;
  const widest = Math.max(0.01, ...[...shares.values()].map((one) => one[2]));
  const action = (verb, act, name) =>
    button(verb, () => act(name), { class: "plain", "aria-label": `${verb} ${name}` });
  const line = ({ name, description, count: n }) => {
    const [share, lower, upper] = shares.get(name) ?? [];
    const estimate = shares.has(name) && [
      h(
        "span",
        {},
        share < 0.095 ? `${(100 * share).toFixed(1)}%` : percent(share),
        " ",
        h("span.quiet", {}, `(${range(lower, upper)})`),
      ),
      bar(lower / widest, upper / widest, share / widest),
    ];
    const changes = !fixedClasses && [
      classes.length > 1 && action("Merge", merge, name),
      action("Remove", remove, name),
    ];
    return h(
      "tr",
      {},
      h(
        "th",
        { scope: "row" },
        h("bdi", {}, name),
        description && h("p.quiet", { dir: "auto" }, description),
      ),
      h("td.figure", { "data-name": "labelled" }, number(n)),
      h("td.share", {}, estimate || h("span.quiet", {}, "not known yet")),
      h("td.end", {}, action("Edit", edit, name), changes),
    );
  };
  const head = [
    h("th", {}, "Class"),
    h("th.figure", {}, "Labelled"),
    h("th", {}, "Share of all rows, 90% interval"),
    h("th", {}, h("span.unseen", {}, "Actions")),
  ];
  return h("table.card", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, classes.map(line)));
}

function start(varied) {
  const text = "Add two or more above. Or go to Label, and name them as you meet them.";
  const more = varied.length ? " These rows show how the data varies." : "";
  const rows =
    varied.length > 0 &&
    h(
      "ul.examples.card",
      {},
      varied.map((one) => h("li", {}, excerpt(one))),
    );
  return [emptyState("What kinds of row are there?", text + more), rows];
}

export function classesView(view, signal) {
  if (job.status.entry === "number") {
    show(view, emptyState("A number has no classes", "Type each row's value in Label."));
    return;
  }
  const list = h("div");
  let found = { shares: [], varied: [] };
  const draw = () => {
    const n = job.status.classes.length;
    update(list, n > 0 && table(new Map(found.shares)), n < 2 && start(found.varied));
  };
  show(view, h("h1.unseen", {}, "Classes"), !job.status.fixedClasses && addForm(), list);
  job.addEventListener("change", draw, { signal });
  draw();
  refreshing(signal, async () => {
    found = await call("classes");
    draw();
  });
}
