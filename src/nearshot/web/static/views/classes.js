// Drawing the Classes view: what the classes mean, how common they are, and changing them.

import { Overview } from "../state/live_resource.js";
import { number, percent, places, range } from "../formatting.js";
import { askToEdit, askToMerge, askToRemove } from "./class_dialogs.js";
import { bar, button, emptyState, field, h, options, setValue, show, update } from "./dom.js";
import { excerpt } from "./row.js";

/** @import { ClassInfo, Row, Share } from "#types" */
/** @import { ClassesState } from "../state/classes.js" */

/**
 * @param {HTMLElement} view
 * @param {ClassesState} state
 * @param {AbortSignal} signal
 */
export function classesView(view, state, signal) {
  const { job } = state;
  if (job.status.entry === "number") {
    show(view, emptyState("A number has no classes", "Type each row's value in Label."));
    return;
  }
  const overview = new Overview(job, job.api.shares, signal);
  const form = addForm(state);
  const undo = h("div.actions.pinned", { role: "status" });
  const heading = h("th");
  const head = [
    heading,
    h("th.figure", {}, "Labelled"),
    h("th", {}, "Estimated share, 90% interval"),
    h("th", {}, h("span.unseen", {}, "Actions")),
  ];
  const body = h("tbody");
  const table = h("table.card", {}, h("thead", {}, h("tr", {}, head)), body);
  const start = h("div");

  function draw() {
    const { classes, order } = job.status;
    const { shares = [], varied = [] } = overview.figures ?? {};
    form.draw();
    update(undo, undoOffer(state));
    undo.hidden = !job.status.lastRemoved;
    update(heading, order === "none" ? "Class" : "Level, lowest first");
    update(
      body,
      classes.map((info) => line(state, info, shares)),
    );
    table.hidden = !classes.length;
    update(start, classes.length < 2 && firstClasses(varied));
  }

  const adding = !job.status.fixedClasses && form.node;
  show(view, h("h1.unseen", {}, "Classes"), adding, undo, table, start);
  overview.subscribe(draw, signal);
  state.subscribe(draw, signal);
  draw();
}

/** @param {ClassesState} state */
function addForm(state) {
  const text = { dir: "auto", autocomplete: "off" };
  const name = h("input", { ...text, maxlength: 200 });
  const description = h("input", { ...text, maxlength: 2000 });
  const place = h("select");
  const placeField = field("Its place on the scale", place);
  const placesNow = () => places(state.job.classNames);
  name.oninput = () => state.edit({ name: name.value });
  description.oninput = () => state.edit({ description: description.value });
  place.oninput = () => state.edit({ after: placesNow()[place.selectedIndex - 1]?.after ?? null });

  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    state.add();
    name.focus();
  }

  function draw() {
    const { draft, needsPlace } = state;
    setValue(name, draft.name);
    setValue(description, draft.description);
    const each = placesNow().map(({ words }) => [words, words]);
    update(place, options([["", "Choose a place"], ...each]));
    setValue(place, placesNow().find(({ after }) => after === draft.after)?.words ?? "");
    placeField.hidden = !needsPlace;
    place.required = needsPlace && draft.name !== "";
  }

  const node = h(
    "form.toolbar.adding",
    { onsubmit },
    field(state.job.status.order === "none" ? "New class" : "New level", name),
    field("What belongs in it (optional, and it helps the guesses)", description),
    placeField,
    h("button.primary", {}, "Add"),
  );
  return { node, draw };
}

/** @param {ClassesState} state */
function undoOffer(state) {
  const { lastRemoved } = state.job.status;
  if (!lastRemoved) return null;
  const { name, into } = lastRemoved;
  const what = into === null ? "was removed." : `was merged into “${into}”.`;
  return [
    h("span", {}, "“", h("bdi", {}, name), `” ${what}`),
    button("Undo", () => state.restore(name), { "aria-label": `Undo, and bring back ${name}` }),
  ];
}

/**
 * @param {ClassesState} state
 * @param {ClassInfo} info
 * @param {Share[]} shares
 */
function line(state, info, shares) {
  const { job } = state;
  const { classes, fixedClasses, order } = job.status;
  const { name, description } = info;
  /** @type {(verb: string, act: () => void, disabled?: boolean) => HTMLElement} */
  const action = (verb, act, disabled = false) => {
    const words = `${verb} ${name}`;
    return button(verb, act, { class: "plain", "aria-label": words, "data-id": words, disabled });
  };
  const actions = [
    order === "chosen" && [
      action("Lower", () => state.move(name, -1), info === classes[0]),
      action("Higher", () => state.move(name, 1), info === classes.at(-1)),
    ],
    action("Edit", () => askToEdit(job, info)),
    !fixedClasses && classes.length > 1 && action("Merge", () => askToMerge(job, info)),
    !fixedClasses && action("Remove", () => askToRemove(job, info)),
  ];
  const about = description && h("p.quiet", { dir: "auto" }, description);
  return h(
    "tr",
    {},
    h("th", { scope: "row" }, h("bdi", {}, name), about),
    h("td.figure", { "data-name": "labelled" }, number(info.count)),
    h("td.share", {}, shareOf(name, shares)),
    h("td.end", {}, actions),
  );
}

/**
 * @param {string} name
 * @param {Share[]} shares
 */
function shareOf(name, shares) {
  const share = shares.find((one) => one.name === name);
  if (!share) return h("span.quiet", {}, "not known yet");
  const { estimate, interval } = share;
  const [lower, upper] = interval ?? [estimate, estimate];
  const widest = Math.max(0.01, ...shares.map((one) => one.interval?.[1] ?? one.estimate));
  const figure = estimate < 0.095 ? `${(100 * estimate).toFixed(1)}%` : percent(estimate);
  const sure = interval ? `(${range(interval)})` : "(not checked)";
  return [
    h("span", {}, figure, " ", h("span.quiet", {}, sure)),
    bar(lower / widest, upper / widest, estimate / widest),
  ];
}

/** @param {Row[]} varied */
function firstClasses(varied) {
  const text = "Add two or more above. Or go to Label, and name them as you meet them.";
  const more = varied.length ? " These rows show how the data varies." : "";
  const rows = varied.map((row) => h("li", {}, excerpt(row)));
  return [
    emptyState("What kinds of row are there?", text + more),
    rows.length > 0 && h("ul.examples.card", {}, rows),
  ];
}
