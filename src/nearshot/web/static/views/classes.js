// The Classes view: what the classes mean, how common they are, and the ways to change them.

import { formatInterval, formatNumber, formatPercent, listLevelPositions } from "../formatting.js";
import { LiveResource } from "../state/live_resource.js";
import { openEditDialog, openMergeDialog, openRemoveDialog } from "./class_dialogs.js";
import {
  createBar,
  createButton,
  createEmptyState,
  createField,
  createSelectOptions,
  h,
  setChildren,
  setControlValue,
  updateChildren,
} from "./dom.js";
import { MAX_DESCRIPTION_LENGTH, MAX_NAME_LENGTH } from "../limits.js";
import { createRowExcerpt } from "./row.js";
import { createTaskChoice } from "./task_choice.js";
import { createThemesSection } from "./themes.js";

/** @import { ClassInfo, Row, Share } from "#types" */
/** @import { ClassesState } from "../state/classes.js" */
/** @import { LabelState } from "../state/label.js" */
/** @import { ThemesState } from "../state/themes.js" */

/** A share below this would round to a single digit, so it is shown with a decimal. */
const SMALL_SHARE = 0.095;
/** The least share that the full width of a bar may stand for. */
const MIN_BAR_SCALE = 0.01;

/**
 * Build the Classes view inside `view`, and keep it up to date until `signal` aborts.
 * @param {HTMLElement} view
 * @param {ClassesState} state
 * @param {ThemesState} themesState
 * @param {LabelState} labelState It changes the task, which a new job can also choose here.
 * @param {AbortSignal} signal
 */
export function mountClassesView(view, state, themesState, labelState, signal) {
  const { job } = state;
  if (job.status.entry === "number") {
    setChildren(view, createNumberAdvice());
    return;
  }
  const liveShares = new LiveResource(job, () => job.api.fetchShares(), signal);
  const addForm = createAddClassForm(state);
  const undoBar = h("div.actions.pinned", { role: "status" });
  const nameHeader = h("th");
  const headerRow = h(
    "tr",
    {},
    nameHeader,
    h("th.figure", {}, "Labelled"),
    h("th", {}, "Estimated share, 90% interval"),
    h("th", {}, h("span.unseen", {}, "Actions")),
  );
  const tableBody = h("tbody");
  const table = h("table.card", {}, h("thead", {}, headerRow), tableBody);
  const gettingStarted = h("div");
  const themesSection = createThemesSection(themesState);
  const taskChoice = h("div.kinds", { role: "group", "aria-label": "The kind of answer" });
  const offersTasks = themesState.isStarting;

  /** Bring the form, the undo bar and the table of classes up to date. */
  function draw() {
    const { classes, order, lastRemoved } = job.status;
    const { shares = [], varied: sampleRows = [] } = liveShares.data ?? {};
    addForm.draw();
    updateChildren(undoBar, createUndoOffer(state));
    undoBar.hidden = !lastRemoved;
    updateChildren(nameHeader, order === "none" ? "Class" : "Level, lowest first");
    const tableRows = classes.map((classInfo) => createClassRow(state, classInfo, shares));
    updateChildren(tableBody, tableRows);
    table.hidden = classes.length === 0;
    taskChoice.hidden = !(offersTasks && job.status.canChangeTask);
    updateChildren(taskChoice, !taskChoice.hidden && createTaskChoice(labelState));
    themesSection.draw();
    const isNumber = job.status.entry === "number";
    addForm.element.hidden = isNumber;
    const needsAdvice = classes.length < 2 && themesSection.element.hidden;
    const advice = isNumber
      ? createNumberAdvice()
      : needsAdvice && createGettingStarted(sampleRows);
    updateChildren(gettingStarted, advice);
  }

  setChildren(
    view,
    h("h1.unseen", {}, "Classes"),
    taskChoice,
    !job.status.fixedClasses && addForm.element,
    undoBar,
    table,
    themesSection.element,
    gettingStarted,
  );
  liveShares.subscribe(draw, signal);
  state.subscribe(draw, signal);
  themesState.subscribe(draw, signal);
  themesState.watch(signal);
  draw();
}

/**
 * Create the form that adds a class. Return its element, and a function that brings it up to date.
 * @param {ClassesState} state
 */
function createAddClassForm(state) {
  const { job } = state;
  const textAttributes = { dir: "auto", autocomplete: "off" };
  const nameInput = h("input", { ...textAttributes, maxlength: MAX_NAME_LENGTH });
  const descriptionInput = h("input", { ...textAttributes, maxlength: MAX_DESCRIPTION_LENGTH });
  const positionSelect = h("select");
  const positionField = createField("Its place on the scale", positionSelect);
  nameInput.oninput = () => state.updateDraft({ name: nameInput.value });
  descriptionInput.oninput = () => state.updateDraft({ description: descriptionInput.value });
  positionSelect.oninput = () => {
    // The first option is only a prompt.
    const position = listLevelPositions(job.classNames)[positionSelect.selectedIndex - 1];
    state.updateDraft({ after: position?.after ?? null });
  };

  /**
   * Add the class, and put the focus back in the name box for the next one.
   * @param {Event} event
   */
  function handleSubmit(event) {
    event.preventDefault();
    state.submitDraft();
    nameInput.focus();
  }

  /** Show the draft in the controls, and list the positions that a new level could take. */
  function draw() {
    const { draft, needsPosition } = state;
    setControlValue(nameInput, draft.name);
    setControlValue(descriptionInput, draft.description);
    const positions = listLevelPositions(job.classNames);
    const choices = [["", "Choose a place"], ...positions.map(({ text }) => [text, text])];
    updateChildren(positionSelect, createSelectOptions(choices));
    const chosenPosition = positions.find(({ after }) => after === draft.after);
    setControlValue(positionSelect, chosenPosition?.text ?? "");
    positionField.hidden = !needsPosition;
    positionSelect.required = needsPosition && draft.name !== "";
  }

  const element = h(
    "form.toolbar.adding",
    { onsubmit: handleSubmit },
    createField(job.status.order === "none" ? "New class" : "New level", nameInput),
    createField("What belongs in it (optional, and it helps the guesses)", descriptionInput),
    positionField,
    h("button.primary", {}, "Add"),
  );
  return { element, draw };
}

/**
 * Create a message about the last merge or removal, with an Undo button, or null if there was none.
 * @param {ClassesState} state
 */
function createUndoOffer(state) {
  const { lastRemoved } = state.job.status;
  if (!lastRemoved) return null;
  const { name, into } = lastRemoved;
  const outcome = into === null ? "was removed." : `was merged into “${into}”.`;
  return [
    h("span", {}, "“", h("bdi", {}, name), `” ${outcome}`),
    createButton("Undo", () => state.restoreClass(name), {
      "aria-label": `Undo, and bring back ${name}`,
    }),
  ];
}

/**
 * Create a class's row of the table: its name, count of labels, estimated share and buttons.
 * @param {ClassesState} state
 * @param {ClassInfo} classInfo
 * @param {Share[]} shares The estimated shares of all the classes.
 */
function createClassRow(state, classInfo, shares) {
  const { name, description, count } = classInfo;
  const descriptionLine = description && h("p.quiet", { dir: "auto" }, description);
  return h(
    "tr",
    {},
    h("th", { scope: "row" }, h("bdi", {}, name), descriptionLine),
    h("td.figure", { "data-name": "labelled" }, formatNumber(count)),
    h("td.share", {}, createShareDisplay(name, shares)),
    h("td.end", {}, createClassActions(state, classInfo)),
  );
}

/**
 * Create the buttons that move, edit, merge and remove a class, as far as the job allows each.
 * @param {ClassesState} state
 * @param {ClassInfo} classInfo
 */
function createClassActions(state, classInfo) {
  const { job } = state;
  const { classes, fixedClasses, order } = job.status;
  const { name } = classInfo;

  /**
   * Create a button that shows `verb`, and that screen readers announce with the class's name.
   * @param {string} verb
   * @param {() => void} onPress
   */
  function createAction(verb, onPress, { disabled = false } = {}) {
    const fullName = `${verb} ${name}`;
    const attributes = { class: "plain", "aria-label": fullName, "data-id": fullName, disabled };
    return createButton(verb, onPress, attributes);
  }

  const isLowest = classInfo === classes[0];
  const isHighest = classInfo === classes.at(-1);
  const canMerge = !fixedClasses && classes.length > 1;
  return [
    order === "chosen" && [
      createAction("Lower", () => state.moveLevel(name, -1), { disabled: isLowest }),
      createAction("Higher", () => state.moveLevel(name, 1), { disabled: isHighest }),
    ],
    createAction("Edit", () => openEditDialog(job, classInfo)),
    canMerge && createAction("Merge", () => openMergeDialog(job, classInfo)),
    !fixedClasses && createAction("Remove", () => openRemoveDialog(job, classInfo)),
  ];
}

/**
 * Create the text and the bar that show one class's estimated share of the file, with its interval.
 * @param {string} className
 * @param {Share[]} shares The shares of all the classes, whose bars have one scale.
 */
function createShareDisplay(className, shares) {
  const share = shares.find(({ name }) => name === className);
  if (!share) return h("span.quiet", {}, "not known yet");
  const { estimate, interval } = share;
  const [lower, upper] = interval ?? [estimate, estimate];
  const upperEnds = shares.map((other) => other.interval?.[1] ?? other.estimate);
  const scale = Math.max(MIN_BAR_SCALE, ...upperEnds);
  const estimateText =
    estimate < SMALL_SHARE ? `${(100 * estimate).toFixed(1)}%` : formatPercent(estimate);
  const intervalText = interval ? `(${formatInterval(interval)})` : "(not checked)";
  return [
    h("span", {}, estimateText, " ", h("span.quiet", {}, intervalText)),
    createBar(lower / scale, upper / scale, estimate / scale),
  ];
}

/** Create what stands in for the classes if each row gets a number. */
function createNumberAdvice() {
  return createEmptyState("A number has no classes", "Type each row's value in Label.");
}

/**
 * Create the advice on naming the first classes, with some rows that show how the data varies.
 * @param {Row[]} sampleRows
 */
function createGettingStarted(sampleRows) {
  const title = "What kinds of row are there?";
  const advice = "Add two or more above. Or go to Label, and name them as you meet them.";
  if (sampleRows.length === 0) return createEmptyState(title, advice);
  const items = sampleRows.map((row) => h("li", {}, createRowExcerpt(row)));
  return [
    createEmptyState(title, `${advice} These rows show how the data varies.`),
    h("ul.examples.card", {}, items),
  ];
}
