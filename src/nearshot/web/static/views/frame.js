// What surrounds every view: the header, the messages below it, and the footer.

import {
  countFound,
  describeCorrectness,
  formatCount,
  formatNumber,
  formatProbability,
  formatStage,
  roundForecast,
} from "../formatting.js";
import { createBar, createButton, findElement, h, updateChildren } from "./dom.js";

/** @import { Status } from "#types" */
/** @import { Alerts } from "../state/alerts.js" */
/** @import { Job } from "../state/job.js" */

/**
 * Show the messages in `alerts` above the views, each time that they change.
 * @param {Alerts} alerts
 */
export function mountAlerts(alerts) {
  alerts.subscribe(() => {
    const paragraphs = [...alerts.messages].map(([topic, { text, canDismiss }]) => {
      const dismissButton = canDismiss && createButton("Dismiss", () => alerts.remove(topic));
      return h("p", {}, h("span", {}, text), dismissButton);
    });
    updateChildren(findElement("#alerts"), paragraphs);
  });
}

/**
 * Draw the page's header and footer, and keep them up to date with the job's status.
 * @param {Job} job
 */
export function mountFrame(job) {
  /** Draw the header and the footer from the latest status. */
  function draw() {
    drawHeader(job.status);
    drawFooter(job.status);
  }

  job.subscribe(draw);
  draw();
}

/**
 * Show the file's name, the target and the count of labels. Hide Classes if the target is a number.
 * @param {Status} status
 */
function drawHeader({ file, target, labelled, rows, entry }) {
  document.title = `${file} · nearshot`;
  updateChildren(findElement("#title"), h("strong", {}, file), " ", h("bdi", {}, target));
  updateChildren(
    findElement("#tally"),
    h("strong", {}, formatNumber(labelled)),
    ` of ${formatNumber(rows)} labelled`,
  );
  findElement('nav a[href="#classes"]').hidden = entry === "number";
}

/**
 * Show the job's stage, the labels left, the estimated accuracy, warnings and any background work.
 * @param {Status} status
 */
function drawFooter(status) {
  const { standing, unmatched } = status;
  const { stage, isProved, warnings } = standing;
  const stageAttributes = { "data-stage": stage, "data-proved": String(isProved) };
  const unmatchedText = `${formatNumber(unmatched)} saved, but not found in the file`;
  updateChildren(
    findElement("footer"),
    warnings.length > 0 && h("a.lost", { href: "#progress" }, warnings[0]),
    h("a.advice", { href: "#progress", ...stageAttributes }, formatStage(standing)),
    status.sought !== null && h("span", {}, `${formatNumber(countFound(status))} found`),
    createForecast(status),
    createEstimate(status),
    unmatched > 0 && h("a.lost", { href: "#progress" }, unmatchedText),
    createEncodingProgress(status),
  );
}

/**
 * Create the text that says about how many labels are left, or null if that is zero or unknown.
 * @param {Status} status
 */
function createForecast({ standing, predicted, sought }) {
  if (!standing.labelsLeft) return null;
  if (sought !== null) {
    return h("span", {}, `${formatCount(standing.labelsLeft, "row")} left, if no more are found`);
  }
  const forecast = roundForecast(standing.labelsLeft, predicted);
  return h("span", {}, `About ${formatCount(forecast, "label")} left`);
}

/**
 * Create the text of the file's estimated accuracy, or null if it is unknown or the job is over.
 * @param {Status} status
 */
function createEstimate({ standing, tolerance }) {
  const { stage, estimate } = standing;
  if (stage === "finished" || estimate === null) return null;
  const accuracy = `${formatProbability(estimate)} ${describeCorrectness(tolerance)}`;
  return h("span", {}, `Estimate: the file is ${accuracy}`);
}

/**
 * Create the progress bar for encoding the rows, or null if that has finished or failed.
 * @param {Status} status
 */
function createEncodingProgress({ settled: isEncoderReady, download, encoded, problem }) {
  if (problem || (isEncoderReady && encoded === 1)) return null;
  const percent = Math.floor(100 * encoded);
  const loading = download ? `Downloading the encoder: ${download} MB` : "Loading the encoder";
  const text = isEncoderReady ? `Reading the rows: ${percent}%` : loading;
  return h("span.work", {}, text, createBar(0, encoded));
}
