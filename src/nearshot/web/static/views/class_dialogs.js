// The dialogs that edit, merge and remove a class.

import { count } from "../formatting.js";
import { ask, field, h, options } from "./dom.js";

/** @import { ClassInfo } from "#types" */
/** @import { Job } from "../state/job.js" */

const UNDOABLE = "You can undo this until you stop the command.";

/** @type {(job: Job, info: ClassInfo) => void} */
export function askToEdit(job, { name: old, description: seen }) {
  const text = { dir: "auto", autocomplete: "off" };
  const disabled = job.status.fixedClasses;
  const name = h("input", { ...text, value: old, required: true, maxlength: 200, disabled });
  const description = h("input", { ...text, value: seen, maxlength: 2000 });
  ask(`Edit “${old}”`, [field("Name", name), field("Description", description)], "Save", () =>
    job.changeClass({
      action: "edit",
      old,
      seen,
      name: name.value,
      description: description.value,
    }),
  );
}

/** @type {(job: Job, info: ClassInfo) => void} */
export function askToMerge(job, { name, count: labels }) {
  const others = job.classNames.filter((one) => one !== name).map((one) => [one, one]);
  const into = h("select", { required: true }, options([["", "Choose a class"], ...others]));
  const effect = h("p", {}, `Its ${count(labels, "label")} will move there. ${UNDOABLE}`);
  ask(`Merge “${name}”`, [field("Into", into), effect], "Merge", () =>
    job.changeClass({ action: "remove", name, into: into.value }),
  );
}

/** @type {(job: Job, info: ClassInfo) => void} */
export function askToRemove(job, { name, count: labels }) {
  const effect = h("p", {}, `It will be taken off ${count(labels, "labelled row")}. ${UNDOABLE}`);
  ask(`Remove “${name}”?`, effect, "Remove", () => job.changeClass({ action: "remove", name }));
}
