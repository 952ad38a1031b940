// The Progress view: where the job stands, what is left, and what other goals would cost.

import {
  describeCorrectness,
  formatCount,
  formatGoal,
  formatNumber,
  formatProbability,
  formatStage,
  formatValue,
  roundForecast,
} from "../formatting.js";
import { GoalSettings } from "../state/goal_settings.js";
import { LiveResource } from "../state/live_resource.js";
import { createAccuracyChart } from "./chart.js";
import {
  createButton,
  createField,
  h,
  setChildren,
  setControlValue,
  updateChildren,
} from "./dom.js";
import { createGuarantee, createWarnings } from "./guarantee.js";

/** @import { GoalCost, ProgressReport, Status } from "#types" */
/** @import { Job } from "../state/job.js" */

const STAGES = [
  ["teaching", "Teach"],
  ["checking", "Check"],
  ["finished", "Finished"],
];
const CHART_CAPTION =
  "This is the model's own estimate for the whole file, with your labels counted as right. " +
  "It is no promise: only the check on random rows proves anything.";
/** The end of the chart's caption, which says what counts as right. */
const CAPTION_END_BY_ENTRY = {
  one: "",
  several: " A row is right only if its whole set of labels is.",
  number: " An answer is right if it is within the tolerance.",
};

/**
 * Build the Progress view inside `view`, and keep it up to date until `signal` aborts.
 * @param {HTMLElement} view
 * @param {Job} job
 * @param {AbortSignal} signal
 */
export function mountProgressView(view, job, signal) {
  const liveProgress = new LiveResource(job, () => job.api.fetchProgress(), signal);
  const settings = new GoalSettings(job);
  const summary = h("div.stack");
  const goalChoice = h("div.goals", { role: "group", "aria-label": "Accuracy that you need" });
  const plot = h("div.plot");
  const details = h("div.stack");

  /** Bring the summary, the goals, the chart and the notes up to date, once their data has come. */
  function draw() {
    const { data: progress } = liveProgress;
    const { status } = job;
    if (!progress) return;
    updateChildren(summary, createStageCard(status), createKeyFigures(status, progress));
    const goalButtons = progress.costs.map((cost) => createGoalButton(cost, status, settings));
    updateChildren(goalChoice, goalButtons);
    const chart =
      progress.curve.length > 1
        ? createAccuracyChart(progress.curve, status.goal, plot.clientWidth)
        : h("p.quiet.unplotted", {}, "The curve starts after about ten labels in this page.");
    updateChildren(plot, chart);
    updateChildren(details, createUnmatchedSection(status, progress), createFileNotes(status));
  }

  const { entry } = job.status;
  const goalHeading = h(
    "div.heading",
    {},
    h("h2", {}, "Your goal, and the labels that are left for each"),
    entry === "number" && createToleranceField(job, settings, signal),
  );
  const chartCaption = h("p.quiet", {}, CHART_CAPTION + CAPTION_END_BY_ENTRY[entry]);
  setChildren(
    view,
    h("h1.unseen", {}, "Progress"),
    summary,
    h("section.card", {}, goalHeading, goalChoice),
    h("section.card", {}, h("h2", {}, "Estimated accuracy as you label"), plot, chartCaption),
    details,
  );
  addEventListener("resize", draw, { signal });
  liveProgress.subscribe(draw, signal);
}

/**
 * Create the button that chooses a goal, and shows about how many more labels it would take.
 * @param {GoalCost} cost
 * @param {Status} status
 * @param {GoalSettings} settings
 */
function createGoalButton(cost, status, settings) {
  const { goal } = cost;
  const content = [h("strong", {}, formatGoal(goal)), h("span", {}, describeCost(cost, status))];
  return createButton(content, () => settings.setGoal(goal), {
    "aria-pressed": String(goal === status.goal),
    "data-id": `goal ${goal}`,
  });
}

/**
 * Return what a goal still costs, as "≈ 40 labels", "proved", "stopped" or "not known yet".
 * @param {GoalCost} cost
 * @param {Status} status
 */
function describeCost({ goal, labels }, status) {
  if (labels === null) return "not known yet";
  if (labels === 0) return goal === status.goal && !status.standing.isProved ? "stopped" : "proved";
  return `≈ ${formatCount(roundForecast(labels, status.predicted), "label")}`;
}

/**
 * Create the field for the error that is allowed in a predicted number.
 *
 * It shows what the server has, whichever tab set it, unless a change is being typed or saved.
 * @param {Job} job
 * @param {GoalSettings} settings
 * @param {AbortSignal} signal Stops the updates.
 */
function createToleranceField(job, settings, signal) {
  const input = h("input", { type: "number", min: 0, step: "any" });
  let isTyping = false;

  /** Save the tolerance that was typed, if it is valid. An empty box restores the default. */
  function saveTypedValue() {
    if (!isTyping || !input.reportValidity()) return;
    isTyping = false;
    settings.setTolerance(input.value === "" ? null : Number(input.value));
  }

  /** Show the tolerance that was chosen or, if none was, the default as the placeholder. */
  function draw() {
    if (settings.isSaving) return;
    const { chosenTolerance, tolerance } = job.status;
    if (!isTyping) setControlValue(input, String(chosenTolerance ?? ""));
    input.placeholder = chosenTolerance === null ? String(tolerance ?? "") : "";
  }

  input.oninput = () => {
    isTyping = true;
  };
  input.onchange = saveTypedValue;
  input.onblur = saveTypedValue;
  job.subscribe(draw, signal);
  settings.subscribe(draw, signal);
  draw();
  return createField("Tolerance, either way", input);
}

/**
 * Create the card with the job's stage, any guarantee, the advice, and a link to the next step.
 * @param {Status} status
 */
function createStageCard(status) {
  const { standing } = status;
  const isFinished = standing.stage === "finished";
  const stageItems = STAGES.map(([stage, name]) =>
    h("li", { "aria-current": stage === standing.stage ? "step" : "false" }, name),
  );
  const content = h(
    "div.stack",
    {},
    h("ol.stages", {}, stageItems),
    isFinished ? createGuarantee(status) : createWarnings(status),
    h("p", {}, h("strong", {}, `${formatStage(standing)}. `), standing.advice),
  );
  const nextLink = isFinished
    ? h("a.button.primary", { href: "#export" }, "Export the file")
    : h("a.button.primary", { href: "#label" }, "Label more rows");
  return h("section.card.verdict", { "data-proved": String(standing.isProved) }, content, nextLink);
}

/**
 * Create the row of three cards: the labels so far, the labels left, and the estimated accuracy.
 * @param {Status} status
 * @param {ProgressReport} progress
 */
function createKeyFigures(status, progress) {
  return h(
    "dl.figures",
    {},
    createLabelCountFigure(status, progress),
    createLabelsLeftFigure(status),
    createAccuracyFigure(status),
  );
}

/**
 * Create the card that counts the labels so far, and mentions the skipped and the blank rows.
 * @param {Status} status
 * @param {ProgressReport} progress
 */
function createLabelCountFigure({ labelled }, { skipped, blank }) {
  let caption = "None skipped";
  if (skipped > 0) caption = `${formatNumber(skipped)} skipped, which the promise counts as wrong`;
  if (blank > 0) caption += `; ${formatCount(blank, "blank row")} left out`;
  return createFigure("Labels so far", formatNumber(labelled), caption);
}

/**
 * Create the card that forecasts how many more labels the goal needs.
 * @param {Status} status
 */
function createLabelsLeftFigure({ standing, predicted, goal }) {
  const title = "Labels left";
  const { labelsLeft } = standing;
  if (labelsLeft === null) return createUnknownFigure(title);
  const forecast = formatNumber(roundForecast(labelsLeft, predicted));
  const captionStart = labelsLeft === 0 ? "No more rows are offered for" : "A forecast, for";
  return createFigure(title, forecast, `${captionStart} a goal of ${formatGoal(goal)}`);
}

/**
 * Create the card with the estimated accuracy of the whole file, and of its predicted rows alone.
 * @param {Status} status
 */
function createAccuracyFigure({ standing, tolerance }) {
  const title = "Estimated accuracy";
  const { estimate, predictedEstimate } = standing;
  if (estimate === null) return createUnknownFigure(title);
  let caption = `The share of the file that is ${describeCorrectness(tolerance)}`;
  if (predictedEstimate !== null) {
    caption += `. For the predicted rows alone, ${formatProbability(predictedEstimate)}`;
  }
  return createFigure(title, estimate === 1 ? "100%" : formatProbability(estimate), caption);
}

/**
 * Create the card for a figure that cannot be estimated yet.
 * @param {string} title
 */
function createUnknownFigure(title) {
  return createFigure(title, "–", "It is too early to say");
}

/**
 * Create a card that shows one figure in large type, with a title above and a caption below.
 * @param {string} title
 * @param {string} figure
 * @param {string} caption
 */
function createFigure(title, figure, caption) {
  const body = h("dd", {}, h("strong", {}, figure), h("span.quiet", {}, caption));
  return h("div.card", {}, h("dt", {}, title), body);
}

/**
 * Create the section that lists labelled rows which are not in the file, or null if there are none.
 * @param {Status} status
 * @param {ProgressReport} progress
 */
function createUnmatchedSection(status, { unmatched }) {
  if (unmatched.length === 0) return null;
  const explanation =
    "They were deleted, or changed too much to be told from other rows. Their labels are kept, " +
    "and count again if the rows come back.";
  const items = unmatched.map(({ text, value }) =>
    h("li", {}, h("p", { dir: "auto" }, text), h("bdi.tag", {}, formatValue(value))),
  );
  return h(
    "section.card",
    {},
    h("h2", {}, `Not found in the file: ${formatCount(status.unmatched, "labelled row")}`),
    h("p.quiet", {}, explanation),
    h("ul.examples", {}, items),
  );
}

/**
 * Create the section that lists the notices about the file, and says where the labels are saved.
 * @param {Status} status
 */
function createFileNotes({ notices, labelFile }) {
  const notes = [...notices, `Your labels are saved in ${labelFile}.`];
  const items = notes.map((text) => h("li", {}, text));
  return h("section.notes.quiet", {}, h("h3", {}, "About this file"), h("ul", {}, items));
}
