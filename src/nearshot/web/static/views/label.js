// One row at a time.

import { bar, button, emptyState, h, loading, show } from "./dom.js";
import { picker } from "./picker.js";
import { excerpt, wholeRow } from "./row.js";
import { call, job, report, save, warn } from "./server.js";
import { count, number, spell } from "./words.js";

// These outlast the view, so that a look at another one loses no place.
const trail = [];
const undos = [];
let randomRows = 0;
let showsWhy = false;

/** Offer nothing but random rows for a while. */
export function checkRandomRows(rows) {
  randomRows = rows;
  location.hash = "#label";
}

const shortcut = (name, key, onclick, attributes = {}) =>
  button(name, onclick, { class: "plain", ...attributes }, h("kbd", {}, key));

function note(card) {
  if (card.value !== null) return ["Labelled ", h("bdi", {}, spell(card.value))];
  if (card.action === "skip") return "Skipped";
  if (card.picked !== "at random")
    return card.guess ? "Picked to learn from" : "Picked for variety";
  return `Random check, with no guess${randomRows ? ` · ${randomRows} to go` : ""}`;
}

async function explain(card, panel) {
  show(panel, h("p.quiet", {}, "Working it out…"));
  const { reasons, examples } = await call(`rows/${card.row}/why`);
  const [towards, against] =
    job.status.entry === "number" ? ["raises it", "lowers it"] : ["", "against"];
  const most = Math.max(...reasons.map(({ weight }) => Math.abs(weight)));
  const reason = ({ name, weight }) =>
    h(
      "li",
      {},
      h("bdi", {}, name),
      h("span.quiet", {}, weight < 0 ? against : towards),
      bar(0, Math.abs(weight) / most),
    );
  const example = (one) => h("li", {}, excerpt(one), h("bdi.tag", {}, spell(one.value)));
  show(
    panel,
    reasons.length > 0 && [
      h("h3", {}, "What counted most"),
      h("ul.reasons", {}, reasons.map(reason)),
    ],
    h("h3", {}, "Your most similar labels"),
    examples.length
      ? h("ul.examples", {}, examples.map(example))
      : h("p.quiet", {}, "None yet. The guess rests on the classes' names."),
  );
}

/** So that a slip of the finger is seen. */
function lastChange() {
  const about = undos.at(-1)?.changes[0].about;
  if (!about) return null;
  const what = about.value === null ? "skipped" : ["saved as ", h("bdi", {}, spell(about.value))];
  return h("p.last.quiet", { role: "status" }, `Row ${number(about.row + 1)} `, what);
}

function finished() {
  const skipped = "Skipped rows are in Review, and copies of a labelled row are answered for you.";
  const onward = h("a.button.primary", { href: "#export" }, "Export the file");
  return emptyState("No row is left to label", skipped, onward);
}

export function labelView(view, signal) {
  let [card, chooser, isBusy] = [null, null, false];
  let back = 0; // Steps along the trail.

  /** Keys are dropped until the next row is there: nobody has read it yet. */
  const alone =
    (work) =>
    async (...given) => {
      if (isBusy) return;
      isBusy = true;
      view.ariaBusy = "true";
      try {
        await work(...given);
      } catch (error) {
        report(error);
        if (error.isConflict && card?.state === "row") await showConflict().catch(report);
      } finally {
        isBusy = false;
        view.ariaBusy = null;
      }
    };

  const visit = async ({ row, picked }) =>
    draw(await call(`rows/${row}${picked ? `?picked=${picked}` : ""}`));
  const fetchNext = async () => draw(await call(`next?random=${randomRows > 0}`));

  async function showConflict() {
    await visit(card);
    warn(
      "action",
      "That row was changed in another tab or view, so your change was not saved. Choose again to replace what it has, or go on with →.",
    );
  }

  async function step(to) {
    await (to ? visit(trail.at(-to)) : fetchNext());
    back = to;
    draw(card);
  }

  async function change(action, value) {
    const { row, picked } = card;
    const left = Math.max(0, randomRows - (!back && picked === "at random"));
    const next = back > 1 ? null : left ? "random" : "any";
    const result = await save([{ about: card, action, value, picked }], next);
    undos.push({ changes: result.undo, row, picked, isNew: !back });
    if (!back) trail.push({ row, picked });
    randomRows = left;
    if (!next) return step(back - 1);
    back = 0;
    return draw(result.card);
  }

  const isOpen = () => card?.state === "row" && !back && card.action === "clear";
  const label = alone((value) => change("label", value));
  const forward = alone(() => (isOpen() ? change("skip") : step(Math.max(0, back - 1))));
  const backward = alone(() => back < trail.length && step(back + 1));
  const undo = alone(async () => {
    const last = undos.at(-1);
    if (!last) return;
    const result = await save(last.changes).catch((error) => {
      if (!error.isGone) undos.pop();
      throw error;
    });
    undos.pop();
    const earlier = undos.findLast(({ row }) => row === last.row);
    if (earlier) earlier.changes[0].about = result.undo[0].about;
    if (last.isNew) trail.pop();
    back = last.isNew ? 0 : trail.length - trail.findLastIndex(({ row }) => row === last.row);
    await visit(last);
  });

  function toggleWhy() {
    showsWhy = !showsWhy;
    drawWhy();
  }

  function drawWhy() {
    const panel = view.querySelector(".why");
    if (!panel) return;
    panel.hidden = !(showsWhy && card.guess);
    view.querySelector("[aria-expanded]").ariaExpanded = String(!panel.hidden);
    if (!panel.hidden) explain(card, panel).catch(report);
  }

  function draw(next) {
    if (signal.aborted) return;
    [card, chooser] = [next, null];
    const goBack = shortcut("Back", "←", backward, { disabled: back >= trail.length });
    const takeBack = shortcut("Undo", "Ctrl Z", undo, { disabled: !undos.length });
    if (card.state === "waiting") {
      if (!view.querySelector("progress"))
        show(view, loading("Reading the first rows", "This takes a few seconds."));
      setTimeout(alone(fetchNext), 150);
      return;
    }
    if (card.state === "finished") {
      show(view, finished(), h("div.actions.centred", {}, goBack, takeBack));
      return;
    }
    chooser = picker(card, label);
    const copies = card.copies > 0 && ` · ${count(card.copies, "copy", "copies")}`;
    const about = h(
      "p.about",
      {},
      h("span.tag", { "data-picked": card.picked }, note(card)),
      h("span", {}, `Row ${number(card.row + 1)}`, copies),
    );
    const row = h(
      "article.row",
      { tabindex: -1, "aria-label": "The row to label" },
      wholeRow(card),
    );
    const why = shortcut("Why?", "?", toggleWhy, {
      disabled: !card.guess,
      "aria-expanded": "false",
    });
    const actions = h(
      "div.actions",
      {},
      goBack,
      shortcut(isOpen() ? "Skip" : "Next", "→", forward),
      takeBack,
      why,
    );
    const reasons = h("section.why.card", { "aria-label": "Why this guess" });
    show(
      view,
      h(
        "div.desk",
        { "data-row": card.row },
        h("section.card.sheet", {}, about, row, actions),
        chooser.node,
        lastChange(),
        reasons,
      ),
    );
    drawWhy();
    row.focus({ preventScroll: true });
    view.parentElement.scrollTop = 0;
  }

  function onKey(event) {
    const { key, target } = event;
    const isCommand = event.ctrlKey || event.metaKey;
    const isTyping = target.matches("input") && target.value !== "";
    if (event.isComposing || event.altKey) return;
    if (event.repeat && !isTyping && /^(Enter|Arrow(Left|Right)|.)$/.test(key)) {
      event.preventDefault(); // A key that is held down must not label row after row.
      return;
    }
    const keys = isCommand
      ? { z: undo }
      : { ArrowLeft: backward, ArrowRight: forward, "?": toggleWhy };
    const own =
      !isTyping && !(isCommand && event.shiftKey) && Object.hasOwn(keys, key) && keys[key];
    if (own) own();
    if (own || (!isCommand && !isBusy && chooser?.key(event))) event.preventDefault();
  }

  // Another tab may have changed the classes.
  const names = () => JSON.stringify(job.status.classes.map(({ name }) => name));
  let known = names();
  function onStatus() {
    const isTyping = view.querySelector("input")?.value;
    if (known !== (known = names()) && chooser && !isBusy && !isTyping) alone(visit)(card);
  }

  document.addEventListener("keydown", onKey, { signal });
  job.addEventListener("change", onStatus, { signal });
  alone(fetchNext)();
}
