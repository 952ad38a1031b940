// Drawing the Progress view: where the job stands, what is left, and what other goals would cost.

import { Aims } from "../state/goal_settings.js";
import { Overview } from "../state/live_resource.js";
import { chance, count, exactly, number, right, roughly, spell, stageName } from "../formatting.js";
import { chart } from "./chart.js";
import { button, field, h, setValue, show, update } from "./dom.js";
import { promiseOf, warningsOf } from "./promise.js";

/** @import { GoalCost, Progress, Status } from "#types" */
/** @import { Job } from "../state/job.js" */

const STAGES = [
  ["teaching", "Teach"],
  ["checking", "Check"],
  ["finished", "Finished"],
];
const METHOD =
  "This is the model's own estimate for the whole file, with your labels counted as right. " +
  "It is no promise: only the check on random rows proves anything.";
const MEANINGS = {
  one: "",
  several: " A row is right only if its whole set of labels is.",
  number: " An answer is right if it is within the tolerance.",
};

/**
 * @param {HTMLElement} view
 * @param {Job} job
 * @param {AbortSignal} signal
 */
export function progressView(view, job, signal) {
  const overview = new Overview(job, job.api.progress, signal);
  const aims = new Aims(job);
  const top = h("div.stack");
  const goals = h("div.goals", { role: "group", "aria-label": "Accuracy that you need" });
  const plot = h("div.plot");
  const bottom = h("div.stack");

  function draw() {
    const { figures: progress } = overview;
    const { status } = job;
    if (!progress) return;
    update(top, verdict(status), figures(status, progress));
    update(
      goals,
      progress.costs.map((cost) => goalButton(cost, status, aims)),
    );
    update(
      plot,
      progress.curve.length > 1
        ? chart(progress.curve, status.goal, plot.clientWidth)
        : h("p.quiet.unplotted", {}, "The curve starts after about ten labels in this page."),
    );
    update(bottom, unmatchedLabels(status, progress), notes(status));
  }

  const tolerance = job.status.entry === "number" && toleranceField(job, aims, signal);
  const head = h(
    "div.heading",
    {},
    h("h2", {}, "Your goal, and the labels that are left for each"),
    tolerance,
  );
  const method = h("p.quiet", {}, METHOD + MEANINGS[job.status.entry]);
  show(
    view,
    h("h1.unseen", {}, "Progress"),
    top,
    h("section.card", {}, head, goals),
    h("section.card", {}, h("h2", {}, "Estimated accuracy as you label"), plot, method),
    bottom,
  );
  addEventListener("resize", draw, { signal });
  overview.subscribe(draw, signal);
}

/**
 * @param {GoalCost} cost
 * @param {Status} status
 * @param {Aims} aims
 */
function goalButton({ goal, labels }, status, aims) {
  let cost = labels ? `≈ ${count(roughly(labels, status.predicted), "label")}` : "not known yet";
  if (labels === 0) cost = goal === status.goal && !status.standing.isProved ? "stopped" : "proved";
  return button([h("strong", {}, exactly(goal)), h("span", {}, cost)], () => aims.setGoal(goal), {
    "aria-pressed": String(goal === status.goal),
    "data-id": `goal ${goal}`,
  });
}

/**
 * Make the control for the tolerance. It shows what the server has, whichever tab set it, except
 * while a change of this tab's is being typed or saved.
 * @param {Job} job
 * @param {Aims} aims
 * @param {AbortSignal} signal
 */
function toleranceField(job, aims, signal) {
  const tolerance = h("input", { type: "number", min: 0, step: "any" });
  let isTyping = false;
  tolerance.oninput = () => (isTyping = true);
  tolerance.onblur = tolerance.onchange = () => {
    if (!isTyping || !tolerance.reportValidity()) return;
    isTyping = false;
    aims.setTolerance(tolerance.value === "" ? null : Number(tolerance.value));
  };

  function draw() {
    const { status } = job;
    if (aims.isSaving) return;
    if (!isTyping) setValue(tolerance, String(status.chosenTolerance ?? ""));
    tolerance.placeholder = status.chosenTolerance === null ? String(status.tolerance ?? "") : "";
  }

  job.subscribe(draw, signal);
  aims.subscribe(draw, signal);
  draw();
  return field("Tolerance, either way", tolerance);
}

/** @param {Status} status */
function verdict(status) {
  const { standing } = status;
  const isOver = standing.stage === "finished";
  const steps = STAGES.map(([stage, name]) =>
    h("li", { "aria-current": stage === standing.stage ? "step" : "false" }, name),
  );
  const onward = isOver
    ? h("a.button.primary", { href: "#export" }, "Export the file")
    : h("a.button.primary", { href: "#label" }, "Label more rows");
  const words = h(
    "div.stack",
    {},
    h("ol.stages", {}, steps),
    isOver ? promiseOf(status) : warningsOf(status),
    h("p", {}, h("strong", {}, `${stageName(standing)}. `), standing.advice),
  );
  return h("section.card.verdict", { "data-proved": String(standing.isProved) }, words, onward);
}

/**
 * @param {Status} status
 * @param {Progress} progress
 */
function figures({ standing, labelled, predicted, tolerance, goal }, { skipped, blank }) {
  /** @type {(name: string, value: string, text: string) => HTMLElement} */
  const figure = (name, value, text) =>
    h(
      "div.card",
      {},
      h("dt", {}, name),
      h("dd", {}, h("strong", {}, value), h("span.quiet", {}, text)),
    );
  const { labelsLeft, estimate, predictedEstimate } = standing;
  const basis = labelsLeft ? "A forecast, for" : "No more rows are offered for";
  const others = [
    skipped ? `${number(skipped)} skipped, which the promise counts as wrong` : "None skipped",
    blank > 0 && `${count(blank, "blank row")} left out`,
  ];
  const alone =
    predictedEstimate !== null && `. For the predicted rows alone, ${chance(predictedEstimate)}`;
  return h(
    "dl.figures",
    {},
    figure("Labels so far", number(labelled), others.filter(Boolean).join("; ")),
    figure(
      "Labels left",
      labelsLeft === null ? "–" : number(roughly(labelsLeft, predicted)),
      labelsLeft === null ? "It is too early to say" : `${basis} a goal of ${exactly(goal)}`,
    ),
    figure(
      "Estimated accuracy",
      estimate === null ? "–" : estimate === 1 ? "100%" : chance(estimate),
      estimate === null
        ? "It is too early to say"
        : `The share of the file that is ${right(tolerance)}${alone || ""}`,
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
