// Every row: finding some, correcting them, and confirming many at once.

import { button, emptyState, field, h, loading, select, show } from "./dom.js";
import { picker } from "./picker.js";
import { excerpt, wholeRow } from "./row.js";
import { call, job, report, reporting, save } from "./server.js";
import { chance, count, isSame, number, rounded, spell } from "./words.js";

const SOURCES = [
  ["", "All rows"],
  ["given", "Labelled"],
  ["predicted", "Predicted"],
  ["accepted", "Predicted, accepted"],
  ["unaccepted", "Predicted, not accepted"],
  ["suspect", "Probably mislabelled"],
  ["skipped", "Skipped"],
];
const BANDS = [
  ["0 1", "Any"],
  ["0 0.5", "Under 50%"],
  ["0 0.8", "Under 80%"],
  ["0.8 1", "Over 80%"],
  ["0.95 1", "Over 95%"],
];
const ORDERS = [
  ["", "As in the file"],
  ["unsure", "Least sure first"],
  ["sure", "Surest first"],
];

const filter = { search: "", label: "", source: "", band: "0 1", order: "", start: 0 };

const valueOf = (about) => about.value ?? about.guess?.value ?? null;

function changeTo(about, value) {
  if (about.value !== null) return { about, action: "check", value, picked: about.picked };
  const picked = isSame(value, about.guess?.value) ? "confirmed" : "corrected";
  return { about, action: "label", value, picked };
}

function origin({ value, action, guess, suggestion }) {
  if (value !== null) {
    const other =
      typeof suggestion === "number" ? rounded(suggestion) : suggestion && spell(suggestion);
    return ["Labelled", other && h("span.doubt", {}, "Perhaps ", h("bdi", {}, other), "?")];
  }
  const state = action === "skip" ? "Skipped" : guess ? "Predicted" : "No guess yet";
  if (!guess) return h("span.quiet", {}, state);
  const sure =
    "confidence" in guess
      ? chance(guess.confidence)
      : `${rounded(guess.lower)} to ${rounded(guess.upper)}`;
  return h("span.quiet", {}, `${guess.accepted ? "Accepted" : state} · ${sure}`);
}

function filters(reload) {
  const bound = (name) => ({
    oninput: (event) => {
      Object.assign(filter, { [name]: event.target.value, start: 0 });
      reload();
    },
  });
  const { classes, entry } = job.status;
  const names = classes.map(({ name }) => name);
  if (!names.includes(filter.label)) filter.label = "";
  const options = [
    ["", "Any"],
    ...names.toSorted((a, b) => a.localeCompare(b)).map((name) => [name, name]),
  ];
  return h(
    "div.toolbar",
    { role: "search" },
    field(
      "Search",
      h("input", { type: "search", dir: "auto", value: filter.search, ...bound("search") }),
    ),
    field("Show", select(SOURCES, filter.source, bound("source"))),
    entry !== "number" && field("Class", select(options, filter.label, bound("label"))),
    entry !== "number" && field("Confidence", select(BANDS, filter.band, bound("band"))),
    field("Order", select(ORDERS, filter.order, bound("order"))),
  );
}

export function reviewView(view, signal) {
  const [results, tools] = [h("div", {}, loading("Finding rows")), h("div.actions.pinned")];
  const ticked = new Set();
  let [page, lastUndo, asked, isStale] = [null, null, 0, false];

  const reload = reporting(async () => {
    const [least, most] = filter.band.split(" ");
    const turn = ++asked;
    const wasCurrent = job.status.current;
    const found = await call(`rows?${new URLSearchParams({ ...filter, least, most })}`);
    if (turn !== asked) return;
    [page, filter.start, isStale] = [found, found.start, !wasCurrent];
    ticked.clear();
    draw();
  });

  /** The list stays as it is, so that no row moves away under the pointer. */
  async function apply(changes, isUndo = false) {
    try {
      const { undo } = await save(changes);
      undo.forEach(({ about }) => {
        const place = page.rows.findIndex(({ row }) => row === about.row);
        if (place >= 0) page.rows[place] = { ...about, suggestion: null };
      });
      [lastUndo, isStale] = [isUndo ? null : undo, true];
      ticked.clear();
      draw();
      view
        .querySelector(`[data-row="${changes[0].about.row}"] .value`)
        ?.focus({ preventScroll: true });
    } catch (error) {
      report(error);
      if (error.isConflict) reload();
    }
  }

  const correct = reporting(async (about) => {
    const whole = await call(`rows/${about.row}`);
    const change = (made) => {
      dialog.close();
      apply([made]);
    };
    const chooser = picker({ ...whole, value: about.value }, (value) =>
      change(changeTo(about, value)),
    );
    const onkeydown = (event) =>
      !event.ctrlKey && !event.metaKey && chooser.key(event) && event.preventDefault();
    const clear =
      about.action !== "clear" &&
      button("Take the label off", () => change({ about, action: "clear" }), { class: "plain" });
    const row = h("article.row", { tabindex: -1, autofocus: true }, wholeRow(whole));
    const actions = h(
      "div.actions",
      {},
      clear,
      button("Cancel", () => dialog.close()),
    );
    const attributes = {
      "aria-label": `Row ${about.row + 1}`,
      onkeydown,
      onclose: () => dialog.remove(),
    };
    const dialog = h("dialog.wide", attributes, h("div.desk", {}, row, chooser.node), actions);
    view.append(dialog);
    dialog.showModal();
  });

  function tick(rows, isOn) {
    rows.forEach(({ row }) => (isOn ? ticked.add(row) : ticked.delete(row)));
    for (const box of results.querySelectorAll("tbody input")) {
      box.checked = ticked.has(Number(box.closest("tr").dataset.row));
    }
    drawTools();
  }

  function line(about) {
    const value = valueOf(about);
    const name = `row ${about.row + 1}`;
    const box = { type: "checkbox", "aria-label": `Select ${name}`, disabled: value === null };
    const isGuess = about.value === null;
    const said =
      value === null
        ? "Add a label"
        : isGuess && typeof value === "number"
          ? rounded(value)
          : spell(value);
    return h(
      "tr",
      { "data-row": about.row },
      h(
        "td.tick",
        {},
        h("input", { ...box, onchange: (event) => tick([about], event.target.checked) }),
      ),
      h("td.figure.quiet", {}, number(about.row + 1)),
      h("td.content", {}, excerpt(about)),
      h(
        "td",
        {},
        button(h("bdi", {}, said), () => correct(about), {
          class: `value${isGuess ? " guessed" : ""}`,
          title: `Change ${name}`,
        }),
      ),
      h("td.origin", {}, origin(about)),
    );
  }

  function drawTools() {
    const { rows, start, size, total } = page;
    const chosen = rows.filter(({ row }) => ticked.has(row));
    const confirm = () => apply(chosen.map((about) => changeTo(about, valueOf(about))));
    const turn = (name, to) =>
      button(
        name,
        () => {
          filter.start = to;
          view.parentElement.scrollTop = 0;
          reload();
        },
        { disabled: to < 0 || to >= total },
      );
    show(
      tools,
      button(
        chosen.length ? `Confirm ${count(chosen.length, "row")}` : "Confirm selected",
        confirm,
        { class: "primary", disabled: !chosen.length },
      ),
      lastUndo && button(`Undo ${count(lastUndo.length, "change")}`, () => apply(lastUndo, true)),
      isStale && button("Show the latest guesses", reload, { class: "plain" }),
      h(
        "div.pages",
        {},
        h(
          "span.quiet",
          { role: "status" },
          total
            ? `${number(start + 1)} to ${number(start + rows.length)} of ${number(total)}`
            : "No rows",
        ),
        turn("Previous", start - size),
        turn("Next", start + size),
      ),
    );
  }

  function draw() {
    drawTools();
    if (!page.total) {
      const none =
        filter.source === "suspect"
          ? "No label looks wrong so far."
          : "Try fewer words, or other filters.";
      show(results, emptyState("No row matches", none));
      return;
    }
    const onchange = (event) =>
      tick(
        page.rows.filter((about) => valueOf(about) !== null),
        event.target.checked,
      );
    const all = h("input", {
      type: "checkbox",
      "aria-label": "Select every row on this page",
      onchange,
    });
    const head = [
      h("th.tick", {}, all),
      h("th.figure", {}, "Row"),
      h("th", {}, "Content"),
      h("th", {}, job.status.target),
      h("th", {}, "Source"),
    ];
    show(
      results,
      h("table.card", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, page.rows.map(line))),
    );
  }

  // Guesses that were on their way are filled in, unless the person has begun to work on the list.
  function onStatus() {
    const isUntouched =
      !ticked.size &&
      !lastUndo &&
      !view.querySelector("dialog") &&
      !results.contains(document.activeElement);
    if (isStale && job.status.current && isUntouched) reload();
  }

  show(view, h("h1.unseen", {}, "Review"), filters(reload), tools, results);
  job.addEventListener("change", onStatus, { signal });
  reload();
}
