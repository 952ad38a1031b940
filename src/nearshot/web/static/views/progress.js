// Drawing the Progress view: how right the answers are, and whether to stop.

import { Aims } from "../state/aims.js";
import { Overview } from "../state/overview.js";
import { count, number, percent, range, right, spell } from "../words.js";
import { chart } from "./chart.js";
import { button, field, h, options, setValue, show, update } from "./dom.js";

/** @import { Progress, Status } from "#types" */
/** @import { Job } from "../state/job.js" */
/** @import { LabelState } from "../state/label.js" */

const GOALS = [0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99];
const METHOD =
  "Only the random rows count, each answered without its own label. Each end of the band " +
  "holds with 90% certainty, however often you look.";
const MEANINGS = {
  one: "",
  several: " A row is right only if its whole set of labels is.",
  number: " An answer is right if it is within the tolerance.",
};

/**
 * @param {HTMLElement} view
 * @param {Job} job
 * @param {LabelState} label
 * @param {AbortSignal} signal
 */
export function progressView(view, job, label, signal) {
  const overview = new Overview(job, job.api.progress, signal);
  const top = h("div.stack");
  const plot = h("div.plot");
  const bottom = h("div.stack");

  function draw() {
    const { figures: progress } = overview;
    const { status } = job;
    if (!progress) return;
    update(top, advice(status, label), figures(status, progress));
    update(
      plot,
      progress.curve.length && status.accuracy
        ? chart(progress.curve, status.goal, plot.clientWidth)
        : h("p.quiet.unplotted", {}, "The curve starts after about 25 labels."),
    );
    update(bottom, unmatchedLabels(status, progress), notes(status));
  }

  const head = h("div.heading", {}, h("h2", {}, "Accuracy as you label"), aimsView(job, signal));
  const method = h("p.quiet", {}, METHOD + MEANINGS[job.status.entry]);
  show(
    view,
    h("h1.unseen", {}, "Progress"),
    top,
    h("section.card", {}, head, plot, method),
    bottom,
  );
  addEventListener("resize", draw, { signal });
  overview.subscribe(draw, signal);
}

/**
 * Make the controls for the goal and the tolerance. They show what the server has, whichever tab
 * set it, except while a change of this tab's is being typed or saved.
 * @param {Job} job
 * @param {AbortSignal} signal
 */
function aimsView(job, signal) {
  const aims = new Aims(job);
  const goal = h("select", {}, options(GOALS.map((one) => [String(one), percent(one)])));
  const tolerance = h("input", { type: "number", min: 0, step: "any" });
  let isTyping = false;
  goal.onchange = () => aims.setGoal(Number(goal.value));
  tolerance.oninput = () => (isTyping = true);
  tolerance.onblur = tolerance.onchange = () => {
    if (!isTyping || !tolerance.reportValidity()) return;
    isTyping = false;
    aims.setTolerance(tolerance.value === "" ? null : Number(tolerance.value));
  };

  function draw() {
    const { status } = job;
    if (aims.isSaving) return;
    setValue(goal, String(status.goal));
    if (!isTyping) setValue(tolerance, String(status.chosenTolerance ?? ""));
    tolerance.placeholder = status.chosenTolerance === null ? String(status.tolerance ?? "") : "";
  }

  job.subscribe(draw, signal);
  aims.subscribe(draw, signal);
  draw();
  return h(
    "div.toolbar",
    {},
    field("Accuracy that you need", goal),
    job.status.entry === "number" && field("Tolerance, either way", tolerance),
  );
}

/**
 * @param {Status} status
 * @param {LabelState} label
 */
function advice({ advice: { action, title, text, rows } }, label) {
  const check = () => {
    label.checkRandomRows(rows);
    location.hash = "#label";
  };
  const onward = {
    "go on": h("a.button.primary", { href: "#label" }, "Label more rows"),
    check: button("Check them now", check, { class: "primary", "data-rows": rows }),
    stop: h("a.button.primary", { href: "#export" }, "Export the file"),
  };
  const words = h("div", {}, h("h2", {}, title), h("p", {}, text));
  return h("section.card.verdict", { "data-action": action }, words, onward[action]);
}

/**
 * @param {Status} status
 * @param {Progress} progress
 */
function figures({ accuracy, labelled, tolerance }, { sample, skipped, accepted, open, goal }) {
  /** @type {(name: string, value: string, text: string) => HTMLElement} */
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
      accuracy ? percent(accuracy.estimate) : "–",
      accuracy
        ? `Between ${range(accuracy).replace("to", "and")} are ${right(tolerance)}`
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

/**
 * @param {Status} status
 * @param {Progress} progress
 */
function unmatchedLabels(status, { unmatched }) {
  if (!unmatched.length) return null;
  const cause =
    "They were deleted, or changed too much to be told from other rows. Their labels are kept, " +
    "and count again if the rows come back.";
  const lost = unmatched.map(({ text, value }) =>
    h("li", {}, h("p", { dir: "auto" }, text), h("bdi.tag", {}, spell(value))),
  );
  return h(
    "section.card",
    {},
    h("h2", {}, `Not found in the file: ${count(status.unmatched, "labelled row")}`),
    h("p.quiet", {}, cause),
    h("ul.examples", {}, lost),
  );
}

/** @param {Status} status */
function notes({ notices, labelFile }) {
  const each = [...notices, `Your labels are saved in ${labelFile}.`].map((text) =>
    h("li", {}, text),
  );
  return h("section.notes.quiet", {}, h("h3", {}, "About this file"), h("ul", {}, each));
}
