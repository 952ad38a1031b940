// The Export view: downloading the finished file, the report of shares, and the model.

import { formatCount, formatGoal, formatNumber } from "../formatting.js";
import {
  createButton,
  createField,
  createSelectOptions,
  h,
  setChildren,
  updateChildren,
} from "./dom.js";
import { createGuarantee, createWarnings } from "./guarantee.js";

/** @import { Status } from "#types" */
/** @import { Job } from "../state/job.js" */

/**
 * A file to download: its route under `api/`, the name to save it under, and what shows the
 * server's notices about it.
 * @typedef {{ path: string, fileName: string, showNotices?: (texts: string[]) => void }} Download
 */

const FORMATS = [
  [".xlsx", "Excel"],
  [".csv", "CSV"],
  [".tsv", "TSV"],
  [".parquet", "Parquet"],
  [".jsonl", "JSON Lines"],
  [".json", "JSON"],
  [".ris", "RIS, for references"],
];
/** A format that is offered only for a workbook that has macros. */
const MACRO_FORMAT = [".xlsm", "Excel, with macros"];
/** A file name's extension and any suffix for compression, as in ".csv.gz". */
const FILE_SUFFIXES = /(\.\w{2,7})?(\.(gz|bz2|xz))?$/;
/** How long a fetched file stays in memory, for the browser to save it. */
const BLOB_LIFETIME_MS = 60_000;

/**
 * Build the Export view inside `view`, and keep it up to date until `signal` aborts.
 * @param {HTMLElement} view
 * @param {Job} job
 * @param {AbortSignal} signal
 */
export function mountExportView(view, job, signal) {
  const stem = job.status.file.replace(FILE_SUFFIXES, "");
  const formats = job.status.format === MACRO_FORMAT[0] ? [MACRO_FORMAT, ...FORMATS] : FORMATS;
  const formatSelect = h("select", {}, createSelectOptions(formats));
  formatSelect.value = job.status.format;
  formatSelect.addEventListener("change", previewNotices);
  const noticeList = h("div.stack.export-notices", { role: "status" });
  const finishedFileButton = createDownloadButton(job, "Download the finished file", () => ({
    path: `export?suffix=${formatSelect.value}&guessed=true`,
    fileName: `${stem}-labelled${formatSelect.value}`,
    showNotices: addNotices,
  }));
  finishedFileButton.classList.add("primary");
  const labelsOnlyButton = createDownloadButton(job, "Only my labels", () => ({
    path: `export?suffix=${formatSelect.value}&guessed=false`,
    fileName: `${stem}-my-labels${formatSelect.value}`,
    showNotices: addNotices,
  }));
  const modelButton = createDownloadButton(job, "Download the model", () => ({
    path: "model",
    fileName: `${stem}.nearshot`,
  }));
  const segmentChoice = h("div.actions.segments");
  const reportButton = createDownloadButton(job, "Download the report", () => {
    const ticked = [...segmentChoice.querySelectorAll("input")].filter((box) => box.checked);
    const query = new URLSearchParams(ticked.map((box) => ["by", box.value]));
    return { path: `report?${query}`, fileName: `${stem}-report.html` };
  });
  const hasShares = job.status.entry !== "number" && job.status.sought === null;
  const summary = h("div.stack", { role: "status" });

  /** @type {Set<string>} What the chosen format alters in the user's file. */
  const notices = new Set();

  /**
   * Show these notices too, below the buttons.
   * @param {string[]} texts
   */
  function addNotices(texts) {
    for (const text of texts) notices.add(text);
    const paragraphs = [...notices].map((text) => h("p.warning", {}, text));
    updateChildren(noticeList, paragraphs);
    noticeList.hidden = notices.size === 0;
  }

  /** Show what a download in the chosen format would alter, in place of the earlier notices. */
  async function previewNotices() {
    const suffix = formatSelect.value;
    notices.clear();
    addNotices([]);
    try {
      const texts = await job.api.fetchExportNotices(suffix);
      if (suffix === formatSelect.value) addNotices(texts);
    } catch (error) {
      job.reportFetchFailure(error);
    }
  }

  /** Enable the downloads that are ready, and bring the summary up to date. */
  function draw() {
    const { status } = job;
    const isEncoding = status.encoded < 1;
    finishedFileButton.disabled = !status.hasAnswers || isEncoding;
    reportButton.disabled = finishedFileButton.disabled;
    modelButton.disabled = !status.hasModel || isEncoding;
    updateChildren(summary, createFileSummary(status));
  }

  const formatField = createField("Format", formatSelect);
  const fileSection = h(
    "section.card",
    {},
    h("h2", {}, "The finished file"),
    summary,
    createColumnGuide(job.status),
    h("div.toolbar", {}, formatField, finishedFileButton, labelsOnlyButton),
    noticeList,
  );
  setChildren(
    view,
    h("h1.unseen", {}, "Export"),
    fileSection,
    hasShares && createReportSection(segmentChoice, reportButton),
    createModelSection(modelButton),
  );
  job.subscribe(draw, signal);
  draw();
  previewNotices();
  if (hasShares) offerSegmentColumns(job, segmentChoice);
}

/**
 * Put a tick box in `container` for each column by which the report can split the shares.
 * @param {Job} job
 * @param {HTMLElement} container
 */
async function offerSegmentColumns(job, container) {
  try {
    const names = await job.api.fetchSegmentColumns();
    const boxes = names.map((name) =>
      h("label", {}, h("input", { type: "checkbox", value: name }), h("bdi", {}, name)),
    );
    setChildren(container, boxes.length > 0 && [h("span.quiet", {}, "Also split by"), boxes]);
  } catch (error) {
    job.reportFetchFailure(error);
  }
}

/**
 * Create the section that says what the report holds, above its options and its button.
 * @param {HTMLElement} segmentChoice
 * @param {HTMLElement} downloadButton
 */
function createReportSection(segmentChoice, downloadButton) {
  const explanation =
    "One page with each class's share as a chart, and how it was worked out. The shares get " +
    "intervals once the model has been checked on random rows. It quotes a few rows of text, so " +
    "read it before you pass it on.";
  const toolbar = h("div.toolbar", {}, downloadButton);
  const parts = [h("h2", {}, "The report"), h("p", {}, explanation), segmentChoice, toolbar];
  return h("section.card", {}, parts);
}

/**
 * Create the section that says what the model is for, above the button that downloads it.
 * @param {HTMLElement} downloadButton
 */
function createModelSection(downloadButton) {
  const explanation = h(
    "p",
    {},
    "It answers new rows with ",
    h("code", {}, "nearshot predict"),
    " or ",
    h("code", {}, "nearshot serve"),
    ". It contains your labelled rows, so share it as you would share them.",
  );
  const toolbar = h("div.toolbar", {}, downloadButton);
  return h("section.card", {}, h("h2", {}, "The model"), explanation, toolbar);
}

/**
 * Create a button that fetches a file, and then has the browser save it.
 *
 * With a plain link, an error from the server would be saved as the file, and not shown.
 * @param {Job} job
 * @param {string} text The button's text.
 * @param {() => Download} getDownload Called at each click, so that it sees the chosen format.
 */
function createDownloadButton(job, text, getDownload) {
  const button = createButton(text, async () => {
    if (button.ariaBusy) return;
    const { path, fileName, showNotices } = getDownload();
    button.ariaBusy = "true";
    setChildren(button, "Preparing…");
    try {
      const { blob, notices } = await job.api.fetchFile(path);
      const href = URL.createObjectURL(blob);
      h("a", { href, download: fileName }).click();
      setTimeout(() => URL.revokeObjectURL(href), BLOB_LIFETIME_MS);
      showNotices?.(notices);
      job.alerts.clearFailure();
    } catch (error) {
      job.reportFetchFailure(error);
    }
    button.ariaBusy = null;
    setChildren(button, text);
  });
  return button;
}

/**
 * Create the text that says whether the finished file is ready, and what has been proved about it.
 * @param {Status} status
 */
function createFileSummary(status) {
  const { labelled, predicted, encoded, hasAnswers, goal, standing } = status;
  if (!hasAnswers) return h("p", {}, "There are no answers yet. Label some rows first.");
  if (encoded < 1) {
    const percent = Math.floor(100 * encoded);
    return h("p", {}, `The finished file is ready once all the rows are read: ${percent}% so far.`);
  }
  if (standing.stage === "finished" || status.sought !== null) {
    return [createGuarantee(status), !standing.isProved && h("p", {}, standing.advice)];
  }
  const text =
    `You labelled ${formatCount(labelled, "row")}, ` +
    `and the model fills in ${formatNumber(predicted)}. ` +
    `Your goal of ${formatGoal(goal)} is not proved yet, so no row is accepted.`;
  return [createWarnings(status), h("p", {}, text)];
}

/**
 * Create the list that explains each column which the export adds to the file.
 * @param {Status} status
 */
function createColumnGuide({ target, entry, sought, columnPrefix }) {
  const searchColumns = [
    ["search_rank", "The file's order: your finds, then the unread rows, the likeliest first"],
    ["was_read", "Whether you read the row. The others have only the model's answer"],
  ];
  const columns = [
    ["source", "given or predicted. A blank row gets no answer"],
    entry === "number"
      ? ["lower, upper", "Where the true number lies, nine times in ten"]
      : ["confidence", "The chance that a predicted answer is right"],
    ...(sought === null
      ? [["accepted", "Whether your goal is proved with this row unchecked"]]
      : searchColumns),
    [
      "prediction, picked",
      "So that nearshot can tell your labels from its own, if the file comes back",
    ],
  ];
  const prefixed = columns.map(([names, meaning]) => [
    names.replace(/\w+/g, (name) => columnPrefix + name),
    meaning,
  ]);
  const entries = [[target, "Your label, or else the model's answer"], ...prefixed].map(
    ([name, meaning]) => [h("dt", { dir: "auto" }, name), h("dd.quiet", {}, meaning)],
  );
  return h("dl.meanings", {}, entries);
}
