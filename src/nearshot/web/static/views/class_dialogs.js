// The dialogs that edit, merge and remove a class.

import { formatCount } from "../formatting.js";
import { createField, createSelectOptions, h, openFormDialog } from "./dom.js";
import { MAX_DESCRIPTION_LENGTH, MAX_NAME_LENGTH } from "../limits.js";

/** @import { ClassInfo } from "#types" */
/** @import { Job } from "../state/job.js" */

const UNDO_HINT = "You can undo this until you stop the command.";

/**
 * Create the fields for a class's name and description, and a function that reads them.
 * @param {{ name: string, description: string }} wording What the fields hold at first.
 */
export function createWordingFields({ name, description }, { isNameFixed = false } = {}) {
  const nameInput = h("input", {
    dir: "auto",
    autocomplete: "off",
    value: name,
    required: true,
    maxlength: MAX_NAME_LENGTH,
    disabled: isNameFixed,
  });
  const descriptionInput = h("input", {
    dir: "auto",
    autocomplete: "off",
    value: description,
    maxlength: MAX_DESCRIPTION_LENGTH,
  });
  return {
    fields: [createField("Name", nameInput), createField("Description", descriptionInput)],
    readWording: () => ({ name: nameInput.value, description: descriptionInput.value }),
  };
}

/**
 * Open the dialog that changes a class's description and, unless the classes are fixed, its name.
 * @param {Job} job
 * @param {ClassInfo} classInfo
 */
export function openEditDialog(job, classInfo) {
  const { name, description } = classInfo;
  const isNameFixed = job.status.fixedClasses;
  const { fields, readWording } = createWordingFields(classInfo, { isNameFixed });
  openFormDialog(`Edit “${name}”`, fields, "Save", () =>
    job.changeClass({ action: "edit", old: name, seen: description, ...readWording() }),
  );
}

/**
 * Open the dialog that moves a class's labels to another class, and removes the first.
 * @param {Job} job
 * @param {ClassInfo} classInfo
 */
export function openMergeDialog(job, { name, count }) {
  const otherNames = job.classNames.filter((other) => other !== name);
  const choices = [["", "Choose a class"], ...otherNames.map((other) => [other, other])];
  const targetSelect = h("select", { required: true }, createSelectOptions(choices));
  const effect = h("p", {}, `Its ${formatCount(count, "label")} will move there. ${UNDO_HINT}`);
  openFormDialog(`Merge “${name}”`, [createField("Into", targetSelect), effect], "Merge", () =>
    job.changeClass({ action: "remove", name, into: targetSelect.value }),
  );
}

/**
 * Open the dialog that confirms the removal of a class, and of its labels from every row.
 * @param {Job} job
 * @param {ClassInfo} classInfo
 */
export function openRemoveDialog(job, { name, count }) {
  const labelledRows = formatCount(count, "labelled row");
  const effect = h("p", {}, `It will be taken off ${labelledRows}. ${UNDO_HINT}`);
  openFormDialog(`Remove “${name}”?`, effect, "Remove", () =>
    job.changeClass({ action: "remove", name }),
  );
}
