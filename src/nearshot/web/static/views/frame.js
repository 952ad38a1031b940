// What stands round every view: the file's name, the count of labels, the advice, and messages.

import { chance, count, number, right, roughly, stageName } from "../formatting.js";
import { bar, button, find, h, update } from "./dom.js";

/** @import { Status } from "#types" */
/** @import { Alerts } from "../state/alerts.js" */
/** @import { Job } from "../state/job.js" */

/** @param {Alerts} alerts */
export function alertsView(alerts) {
  alerts.subscribe(() => {
    const each = [...alerts.messages].map(([topic, { text, canDismiss }]) =>
      h("p", {}, h("span", {}, text), canDismiss && button("Dismiss", () => alerts.set(topic))),
    );
    update(find("#alerts"), each);
  });
}

/** @param {Job} job */
export function frameView(job) {
  job.subscribe(() => draw(job.status));
  draw(job.status);
}

/** @param {Status} status */
function draw(status) {
  const { standing, labelled, rows, unmatched } = status;
  document.title = `${status.file} · nearshot`;
  update(find("#title"), h("strong", {}, status.file), " ", h("bdi", {}, status.target));
  update(find("#tally"), h("strong", {}, number(labelled)), ` of ${number(rows)} labelled`);
  find('nav a[href="#classes"]').hidden = status.entry === "number";
  const { stage, isProved, labelsLeft, estimate, warnings } = standing;
  const left = labelsLeft && `About ${count(roughly(labelsLeft, status.predicted), "label")} left`;
  const guess =
    stage !== "finished" &&
    estimate !== null &&
    `Estimate: the file is ${chance(estimate)} ${right(status.tolerance)}`;
  const mood = { "data-stage": stage, "data-proved": String(isProved) };
  const lost = unmatched > 0 && `${number(unmatched)} saved, but not found in the file`;
  update(
    find("footer"),
    warnings.length > 0 && h("a.lost", { href: "#progress" }, warnings[0]),
    h("a.advice", { href: "#progress", ...mood }, stageName(standing)),
    left ? h("span", {}, left) : null,
    guess && h("span", {}, guess),
    lost && h("a.lost", { href: "#progress" }, lost),
    work(status),
  );
}

/** @param {Status} status */
function work({ settled, encoded, problem }) {
  if (problem || (settled && encoded === 1)) return null;
  const text = settled ? `Reading the rows: ${Math.floor(100 * encoded)}%` : "Loading the encoder";
  return h("span.work", {}, text, bar(0, encoded));
}
