// Taking the finished file, and the model.

import { button, field, h, select, show, update } from "./dom.js";
import { call, job, refreshing, report, request, warn } from "./server.js";
import { count, number, percent, range } from "./words.js";

const FORMATS = {
  ".xlsx": "Excel",
  ".csv": "CSV",
  ".tsv": "TSV",
  ".parquet": "Parquet",
  ".jsonl": "JSON Lines",
  ".json": "JSON",
};

const stem = () => job.status.file.replace(/(\.\w{2,7})?(\.(gz|bz2|xz))?$/, "");

/** A button that fetches a file, so that a fault is shown here and is not saved as the file. */
function download(name, wanted, attributes = {}) {
  const node = button(
    name,
    async () => {
      const [path, file] = wanted();
      if (node.ariaBusy) return;
      node.ariaBusy = "true";
      show(node, "Preparing…");
      try {
        const href = URL.createObjectURL(await (await request(path)).blob());
        h("a", { href, download: file }).click();
        setTimeout(() => URL.revokeObjectURL(href), 60_000);
        warn("action");
      } catch (error) {
        report(error);
      }
      node.ariaBusy = null;
      show(node, name);
    },
    attributes,
  );
  return node;
}

function summary({ accepted, goal }) {
  const { rows, labelled, interval, encoded, hasModel } = job.status;
  const rest = rows - labelled;
  if (!hasModel)
    return h("p", {}, "There are no guesses yet. Label some rows of at least two kinds first.");
  if (encoded < 1)
    return h(
      "p",
      {},
      `The finished file is ready once all the rows are read: ${Math.floor(100 * encoded)}% so far.`,
    );
  if (!rest) return h("p", {}, `You labelled all ${count(rows, "row")}.`);
  const accuracy = interval
    ? `Those answers are about ${percent(interval[0])} right (${range(...interval.slice(1))}).`
    : "Too few random rows are labelled to say how right those answers are.";
  return h(
    "p",
    {},
    `You labelled ${count(labelled, "row")}, and the model fills in ${number(rest)}. ${accuracy} ${accepted ? number(accepted) : "So far, none"} of them can go unchecked at ${percent(goal)} accuracy.`,
  );
}

function columns() {
  const { target, entry } = job.status;
  const meanings = [
    [target, "Your label, or else the model's answer"],
    ["source", "given or predicted"],
    entry === "number"
      ? ["lower, upper", "Where the true number lies, nine times in ten"]
      : ["confidence", "The chance that a predicted answer is right"],
    ["accepted", "Whether the answer can go unchecked, at the accuracy that you chose in Progress"],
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

export function exportView(view, signal) {
  const format = select(Object.entries(FORMATS), job.status.format);
  const rows = (guessed, word) => () => [
    `export?suffix=${format.value}&guessed=${guessed}`,
    `${stem()}-${word}${format.value}`,
  ];
  const whole = download("Download the finished file", rows(true, "labelled"), {
    class: "primary",
  });
  const own = download("Only my labels", rows(false, "my-labels"));
  const model = download("Download the model", () => ["model", `${stem()}.nearshot`]);
  const state = h("div", { role: "status" });
  const enable = () => {
    whole.disabled = model.disabled = !job.status.hasModel || job.status.encoded < 1;
  };
  show(
    view,
    h("h1.unseen", {}, "Export"),
    h(
      "section.card",
      {},
      h("h2", {}, "The finished file"),
      state,
      columns(),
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
  job.addEventListener("change", enable, { signal });
  enable();
  refreshing(signal, async () => update(state, summary(await call("progress"))));
}
