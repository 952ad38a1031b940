// Drawing the Export view: taking the finished file, and the model.

import { count, exactly, number } from "../formatting.js";
import { button, field, h, options, show, update } from "./dom.js";
import { promiseOf, warningsOf } from "./promise.js";

/** @import { Status } from "#types" */
/** @import { Job } from "../state/job.js" */

const FORMATS = [
  [".xlsx", "Excel"],
  [".csv", "CSV"],
  [".tsv", "TSV"],
  [".parquet", "Parquet"],
  [".jsonl", "JSON Lines"],
  [".json", "JSON"],
];

/**
 * @param {HTMLElement} view
 * @param {Job} job
 * @param {AbortSignal} signal
 */
export function exportView(view, job, signal) {
  const stem = job.status.file.replace(/(\.\w{2,7})?(\.(gz|bz2|xz))?$/, "");
  const format = h("select", {}, options(FORMATS));
  format.value = job.status.format;
  /** @type {(guessed: boolean, word: string) => () => string[]} */
  const rows = (guessed, word) => () => [
    `export?suffix=${format.value}&guessed=${guessed}`,
    `${stem}-${word}${format.value}`,
  ];
  const whole = download(job, "Download the finished file", rows(true, "labelled"));
  whole.classList.add("primary");
  const own = download(job, "Only my labels", rows(false, "my-labels"));
  const model = download(job, "Download the model", () => ["model", `${stem}.nearshot`]);
  const standing = h("div.stack", { role: "status" });

  function draw() {
    const { status } = job;
    whole.disabled = !status.hasAnswers || status.encoded < 1;
    model.disabled = !status.hasModel || status.encoded < 1;
    update(standing, summary(status));
  }

  show(
    view,
    h("h1.unseen", {}, "Export"),
    h(
      "section.card",
      {},
      h("h2", {}, "The finished file"),
      standing,
      columns(job.status),
      h("div.toolbar", {}, field("Format", format), whole, own),
    ),
    h(
      "section.card",
      {},
      h("h2", {}, "The model"),
      h(
        "p",
        {},
        "It answers new rows with ",
        h("code", {}, "nearshot predict"),
        " or ",
        h("code", {}, "nearshot serve"),
        ". It contains your labelled rows, so share it as you would share them.",
      ),
      h("div.toolbar", {}, model),
    ),
  );
  job.subscribe(draw, signal);
  draw();
}

/**
 * Make a button that fetches a file, so that a fault is shown here and is not saved as the file.
 * @param {Job} job
 * @param {string} name
 * @param {() => string[]} wanted It returns the route, and the name to save the file under.
 */
function download(job, name, wanted) {
  const node = button(name, async () => {
    if (node.ariaBusy) return;
    const [path, file] = wanted();
    node.ariaBusy = "true";
    show(node, "Preparing…");
    try {
      const href = URL.createObjectURL(await job.api.file(path));
      h("a", { href, download: file }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      job.alerts.clearReport();
    } catch (error) {
      job.reportUnlessGone(error);
    }
    node.ariaBusy = null;
    show(node, name);
  });
  return node;
}

/** @param {Status} status */
function summary(status) {
  const { labelled, predicted, encoded, hasAnswers, goal, standing } = status;
  /** @param {string} text */
  const only = (text) => h("p", {}, text);
  if (!hasAnswers) return only("There are no answers yet. Label some rows first.");
  if (encoded < 1) {
    const read = Math.floor(100 * encoded);
    return only(`The finished file is ready once all the rows are read: ${read}% so far.`);
  }
  if (standing.stage === "finished") {
    return [promiseOf(status), !standing.isProved && only(standing.advice)];
  }
  const filled = `You labelled ${count(labelled, "row")}, and the model fills in ${number(predicted)}.`;
  const unproved = `Your goal of ${exactly(goal)} is not proved yet, so no row is accepted.`;
  return [warningsOf(status), only(`${filled} ${unproved}`)];
}

/** @param {Status} status */
function columns({ target, entry }) {
  const meanings = [
    [target, "Your label, or else the model's answer"],
    ["source", "given or predicted. A blank row gets no answer"],
    entry === "number"
      ? ["lower, upper", "Where the true number lies, nine times in ten"]
      : ["confidence", "The chance that a predicted answer is right"],
    ["accepted", "Whether your goal is proved with this row unchecked"],
    [
      "prediction, picked",
      "So that nearshot can tell your labels from its own, if the file comes back",
    ],
  ];
  return h(
    "dl.meanings",
    {},
    meanings.map(([name, text]) => [h("dt", { dir: "auto" }, name), h("dd.quiet", {}, text)]),
  );
}
