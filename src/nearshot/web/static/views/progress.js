// How right the answers are, and whether to stop.

import { chart } from "./chart.js";
import { button, field, h, select, show, update } from "./dom.js";
import { checkRandomRows } from "./label.js";
import { call, job, refreshing, reporting, setStatus } from "./server.js";
import { count, number, percent, range, spell } from "./words.js";

const GOALS = [0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99];
const MEANINGS = {
  one: "",
  several: " A row is right only if its whole set of labels is.",
  number: " An answer is right if it is within your tolerance.",
};

function advice() {
  const { action, title, text, rows } = job.status.advice;
  const onward = {
    "go on": h("a.button.primary", { href: "#label" }, "Label more rows"),
    check: button("Check them now", () => checkRandomRows(job.status.advice.rows), {
      class: "primary",
      "data-rows": rows,
    }),
    stop: h("a.button.primary", { href: "#export" }, "Export the file"),
  };
  const words = h("div", {}, h("h2", {}, title), h("p", {}, text));
  return h("section.card.verdict", { "data-action": action }, words, onward[action]);
}

function figures({ sample, skipped, accepted, open, goal }) {
  const { interval, labelled } = job.status;
  const figure = (name, value, text) =>
    h(
      "div.card",
      {},
      h("dt", {}, name),
      h("dd", {}, h("strong", {}, value), h("span.quiet", {}, text)),
    );
  const wrong = skipped ? `, with ${number(skipped)} skipped and counted as wrong` : "";
  return h(
    "dl.figures",
    {},
    figure(
      "Accuracy on unlabelled rows",
      interval ? percent(interval[0]) : "–",
      interval
        ? `Between ${range(...interval.slice(1)).replace("to", "and")}`
        : "Too few random rows so far",
    ),
    figure(
      `Can go unchecked at ${percent(goal)}`,
      number(accepted),
      open === null ? "There are no guesses yet" : `of ${count(open, "unlabelled row")}`,
    ),
    figure(
      "Labels",
      number(labelled),
      `The estimate rests on ${count(sample, "random row")}${wrong}`,
    ),
  );
}

function aims({ goal, tolerance }, reload) {
  const onchange = reporting(async () => {
    if (!margin.reportValidity()) return;
    setStatus(
      await call("aim", { goal: Number(wanted.value), tolerance: Number(margin.value) || null }),
    );
    await reload();
  });
  const wanted = select(
    GOALS.map((one) => [one, percent(one)]),
    goal,
    { onchange },
  );
  const margin = h("input", {
    type: "number",
    min: 0,
    step: "any",
    placeholder: tolerance,
    onchange,
  });
  return [
    field("Accuracy that you need", wanted),
    job.status.entry === "number" && field("Tolerance, either way", margin),
  ];
}

function details({ unmatched }) {
  const { notices, labelFile } = job.status;
  const lost = unmatched.map(({ text, value }) =>
    h("li", {}, h("p", { dir: "auto" }, text), h("bdi.tag", {}, spell(value))),
  );
  return [
    lost.length > 0 &&
      h(
        "section.card",
        {},
        h("h2", {}, `Not found in the file: ${count(job.status.unmatched, "labelled row")}`),
        h(
          "p.quiet",
          {},
          "They were deleted, or changed too much to be told from other rows. Their labels are kept, and count again if the rows come back.",
        ),
        h("ul.examples", {}, lost),
      ),
    h(
      "section.notes.quiet",
      {},
      h("h3", {}, "About this file"),
      h(
        "ul",
        {},
        notices.map((text) => h("li", {}, text)),
        h("li", {}, `Your labels are saved in ${labelFile}.`),
      ),
    ),
  ];
}

export function progressView(view, signal) {
  const [top, controls, plot, bottom] = [
    h("div.stack"),
    h("div.toolbar"),
    h("div.plot"),
    h("div.stack"),
  ];
  const method = h(
    "p.quiet",
    {},
    `Only the random rows count, each answered without its own label. Each end of the band holds with 90% certainty, however often you look.${MEANINGS[job.status.entry]}`,
  );
  let found;

  function draw() {
    if (!found) return;
    update(top, advice(), figures(found));
    const hasCurve = found.curve.length > 0 && job.status.interval;
    update(
      plot,
      hasCurve
        ? chart(found.curve, found.goal, plot.clientWidth)
        : h("p.quiet.unplotted", {}, "The curve starts after about 25 labels."),
    );
    update(bottom, details(found));
  }

  async function load() {
    found = await call("progress");
    if (!controls.childElementCount) show(controls, aims(found, load));
    controls.querySelector("input")?.setAttribute("placeholder", found.tolerance ?? "");
    draw();
  }

  const head = h("div.heading", {}, h("h2", {}, "Accuracy as you label"), controls);
  show(
    view,
    h("h1.unseen", {}, "Progress"),
    top,
    h("section.card", {}, head, plot, method),
    bottom,
  );
  addEventListener("resize", draw, { signal });
  refreshing(signal, load);
}
