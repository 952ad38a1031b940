// The buttons that choose the job's task, which can change for as long as no row has a label.

import { createButton, h } from "./dom.js";

/** @import { ClassInfo } from "#types" */
/** @import { LabelState } from "../state/label.js" */

const TASKS = [
  { task: "classification", title: "One class", hint: "such as a topic" },
  { task: "multilabel", title: "Several labels", hint: "any that apply" },
  { task: "ordinal", title: "A rating", hint: "levels in order" },
  { task: "regression", title: "A number", hint: "such as a price" },
];

/**
 * Create a question with a button for each task and, for a rating in words, its levels in order.
 * @param {LabelState} state
 */
export function createTaskChoice(state) {
  const { task: currentTask, order, classes } = state.job.status;
  const buttons = TASKS.map(({ task, title, hint }) =>
    createButton([title, h("span.quiet", {}, hint)], () => state.setTask(task), {
      "aria-pressed": String(task === currentTask),
      "data-id": task,
    }),
  );
  const canReorder = order === "chosen" && classes.length > 1;
  return [
    h("h3", {}, "What kind of answer does each row get?"),
    buttons,
    canReorder && createLevelOrderNote(classes),
  ];
}

/**
 * Create a paragraph that names the levels in order, with a link to where that can be changed.
 * @param {ClassInfo[]} levels
 */
function createLevelOrderNote(levels) {
  const names = levels.map(({ name }) => name).join(", ");
  const link = h("a", { href: "#classes" }, "Change their order");
  return h("p.quiet", {}, `From lowest to highest, the levels are ${names}. `, link);
}
