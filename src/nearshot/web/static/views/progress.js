// The Progress view: where the job stands, what is left, and what other goals would cost.

import {
  formatCount,
  formatGoal,
  formatNumber,
  formatStage,
  formatValue,
  roundForecast,
} from "../formatting.js";
import { GoalSettings } from "../state/goal_settings.js";
import { LiveResource } from "../state/live_resource.js";
import { createAccuracyChart, createSearchChart } from "./chart.js";
import {
  createButton,
  createField,
  h,
  setChildren,
  setControlValue,
  updateChildren,
} from "./dom.js";
import { createGuarantee, createWarnings } from "./guarantee.js";
import { createKeyFigures } from "./key_figures.js";

/** @import { GoalCost, ProgressReport, Status } from "#types" */
/** @import { Job } from "../state/job.js" */

const STAGES = [
  ["teaching", "Teach"],
  ["checking", "Check"],
  ["finished", "Finished"],
];
const SEARCH_STAGES = [
  ["searching", "Read"],
  ["finished", "Stop"],
];
const SEARCH_CHART_CAPTION =
  "The curve flattens as the finds run out. A flat end alone proves little, so the job goes by " +
  "how many rows are still unread too.";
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
  const isSearch = job.status.sought !== null;
  const goalName = isSearch ? "Recall that you need" : "Accuracy that you need";
  const goalChoice = h("div.goals", { role: "group", "aria-label": goalName });
  const plot = h("div.plot");
  const details = h("div.stack");

  /** Bring the summary, the goals, the chart and the notes up to date, once their data has come. */
  function draw() {
    const { data: progress } = liveProgress;
    const { status } = job;
    if (!progress) return;
    updateChildren(
      summary,
      createStageCard(status),
      createKeyFigures(status, progress),
      createGuessSection(progress),
    );
    const goalButtons = progress.costs.map((cost) => createGoalButton(cost, status, settings));
    updateChildren(goalChoice, goalButtons);
    updateChildren(plot, createPlot(status, progress, plot.clientWidth));
    updateChildren(details, createUnmatchedSection(status, progress), createFileNotes(status));
  }

  const { entry } = job.status;
  const goalHeading = h(
    "div.heading",
    {},
    h(
      "h2",
      {},
      isSearch
        ? "The share to find, and the rows left for each if no more are found"
        : "Your goal, and the labels that are left for each",
    ),
    entry === "number" && createToleranceField(job, settings, signal),
  );
  const chartTitle = isSearch ? "Rows found as you read" : "Estimated accuracy as you label";
  const caption = isSearch ? SEARCH_CHART_CAPTION : CHART_CAPTION + CAPTION_END_BY_ENTRY[entry];
  const goalCard = h("section.card", {}, goalHeading, goalChoice);
  const chartCard = h("section.card", {}, h("h2", {}, chartTitle), plot, h("p.quiet", {}, caption));
  const cards = isSearch ? [chartCard, goalCard] : [goalCard, chartCard];
  setChildren(view, h("h1.unseen", {}, "Progress"), summary, cards, details);
  addEventListener("resize", draw, { signal });
  liveProgress.subscribe(draw, signal);
}

/**
 * Create the chart of the job so far, or a line that says when it will start.
 * @param {Status} status
 * @param {ProgressReport} progress
 * @param {number} width In pixels.
 */
function createPlot({ sought, goal, rows }, { curve, blank }, width) {
  if (curve.length < 2) {
    const start = sought === null ? "after about ten labels in this page" : "with the first row";
    return h("p.quiet.unplotted", {}, `The curve starts ${start}.`);
  }
  return sought === null
    ? createAccuracyChart(curve, goal, width)
    : createSearchChart(curve, rows - blank, width);
}

/**
 * Create the section on how good another model's guesses are, or null if there are none.
 * @param {ProgressReport} progress
 */
function createGuessSection({ guesses }) {
  if (guesses === null) return null;
  const header = ["The guess", "Your label, or our answer", "Rows"];
  const rows = guesses.confusions.map(({ guess, label, rows: count }) =>
    h(
      "tr",
      {},
      [guess, label, formatNumber(count)].map((text) => h("td", {}, h("bdi", {}, text))),
    ),
  );
  const headerRow = h(
    "tr",
    {},
    header.map((text) => h("th", { scope: "col" }, text)),
  );
  return h(
    "section.card",
    {},
    h("h2", {}, "How good the guesses are"),
    h("p", {}, guesses.summary),
    rows.length > 0 && h("table.confusions", {}, h("thead", {}, headerRow), h("tbody", {}, rows)),
  );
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
  if (status.sought !== null) return formatCount(labels, "row");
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
  const isSearch = status.sought !== null;
  const stageItems = (isSearch ? SEARCH_STAGES : STAGES).map(([stage, name]) =>
    h("li", { "aria-current": stage === standing.stage ? "step" : "false" }, name),
  );
  const content = h(
    "div.stack",
    {},
    h("ol.stages", {}, stageItems),
    isFinished || isSearch ? createGuarantee(status) : createWarnings(status),
    h("p", {}, h("strong", {}, `${formatStage(standing)}. `), standing.advice),
  );
  const nextLink = isFinished
    ? h("a.button.primary", { href: "#export" }, "Export the file")
    : h("a.button.primary", { href: "#label" }, isSearch ? "Read more rows" : "Label more rows");
  return h("section.card.verdict", { "data-proved": String(standing.isProved) }, content, nextLink);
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
