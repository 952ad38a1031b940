// Choosing what kind of answer the rows get, for as long as none has a label.

import { button, h } from "./dom.js";

/** @import { LabelState } from "../state/label.js" */

const KINDS = [
  ["classification", "One class", "such as a topic"],
  ["multilabel", "Several labels", "any that apply"],
  ["ordinal", "A rating", "levels in order"],
  ["regression", "A number", "such as a price"],
];

/** @param {LabelState} state */
export function kindChoice(state) {
  const { task, order, classes } = state.job.status;
  const kinds = KINDS.map(([name, words, example]) =>
    button([words, h("span.quiet", {}, example)], () => state.setTask(name), {
      "aria-pressed": String(name === task),
      "data-id": name,
    }),
  );
  const levels =
    order === "chosen" &&
    classes.length > 1 &&
    h(
      "p.quiet",
      {},
      `From lowest to highest, the levels are ${classes.map(({ name }) => name).join(", ")}. `,
      h("a", { href: "#classes" }, "Change their order"),
    );
  return [h("h3", {}, "What kind of answer does each row get?"), kinds, levels];
}
