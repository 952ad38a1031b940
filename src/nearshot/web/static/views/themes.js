// The proposed themes in the Classes view, and the ways to make classes of them.

import { formatCount } from "../formatting.js";
import { createWordingFields } from "./class_dialogs.js";
import {
  createButton,
  createField,
  createLoadingState,
  createSelectOptions,
  h,
  openFormDialog,
  updateChildren,
} from "./dom.js";

/** @import { ProposedTheme as Theme } from "#types" */
/** @import { ThemesState } from "../state/themes.js" */

/**
 * Create the section that lists the themes. Return it, and a function that brings it up to date.
 * @param {ThemesState} state
 */
export function createThemesSection(state) {
  const heading = h("div");
  const toolbar = h("div.actions");
  const list = h("ul.themes");
  const element = h("section.stack.proposals", {}, heading, toolbar, list);

  /** Show the themes that are left, under a heading that says what they are. */
  function draw() {
    const { themes, isStarting, isLoading } = state;
    const isWaiting = isStarting && isLoading;
    const canAskAgain = isStarting && (state.canAskForMore || state.canAskForFewer);
    element.hidden = !(isWaiting || canAskAgain || themes.length > 0 || state.dropped.length > 0);
    updateChildren(heading, createHeading(state));
    updateChildren(toolbar, !isWaiting && createToolbar(state));
    updateChildren(list, !isWaiting && themes.map((theme) => createThemeCard(state, theme)));
  }

  return { element, draw };
}

/**
 * Create the title of the list and the advice below it, or the sign that it is being worked out.
 * @param {ThemesState} state
 */
function createHeading({ isStarting, isLoading, themes }) {
  if (isStarting && isLoading) {
    const advice = "Meanwhile you can add classes of your own above, or go to Label.";
    return createLoadingState("Looking for themes in the rows", advice);
  }
  if (themes.length === 0) return null;
  const [title, advice] = isStarting
    ? [
        "Themes in your rows",
        "Keep those that you want as classes. To ask something else of the rows, such as their tone, add your own classes above.",
      ]
    : ["Rows that may fit no class", "These groups are unlike your classes. Keep one to add it."];
  return [h("h2", {}, title), h("p.quiet", {}, advice)];
}

/**
 * Create the buttons that act on the whole list.
 * @param {ThemesState} state
 */
function createToolbar(state) {
  const { themes, isStarting, isSaving, job } = state;
  const lastDropped = state.dropped.at(-1);
  const isReadyToLabel = themes.length === 0 && job.classNames.length >= 2;
  return [
    isStarting && [
      isReadyToLabel && h("a.button.primary", { href: "#label" }, "Start labelling"),
      themes.length > 0 &&
        createButton(`Keep all ${themes.length}`, () => state.keep(state.themes), {
          class: "primary",
          disabled: isSaving,
        }),
      createButton("Fewer themes", () => state.askForFewer(), { disabled: !state.canAskForFewer }),
      createButton("More themes", () => state.askForMore(), { disabled: !state.canAskForMore }),
    ],
    lastDropped &&
      createButton(
        h("span", {}, "Bring back “", h("bdi", {}, lastDropped.name), "”"),
        () => state.undoDrop(),
        {
          class: "plain",
        },
      ),
  ];
}

/**
 * Create one theme's name, size, description, typical texts and buttons.
 * @param {ThemesState} state
 * @param {Theme} theme
 */
function createThemeCard(state, theme) {
  const { name, description, rows, typical } = theme;

  /**
   * Create a button that shows `verb`, and that screen readers announce with the theme's name.
   * @param {string} verb
   * @param {() => void} onPress
   */
  function createAction(verb, onPress, { style = "plain" } = {}) {
    const fullName = `${verb} the theme ${name}`;
    const attributes = { class: style, "aria-label": fullName, "data-id": fullName };
    return createButton(verb, onPress, attributes);
  }

  const canMerge = state.themes.length + state.job.classNames.length > 1;
  const size = h("span.quiet", {}, `about ${formatCount(rows, "row")}`);
  const quotations = typical.map((text) => h("blockquote", { dir: "auto" }, text));
  const actions = [
    createAction("Keep", () => state.keep([theme]), { style: "" }),
    createAction("Rename", () => openRenameDialog(state, theme)),
    canMerge && createAction("Merge", () => openMergeDialog(state, theme)),
    createAction("Drop", () => state.drop(theme)),
  ];
  return h(
    "li.card",
    {},
    h("h3", {}, h("bdi", {}, name), " ", size),
    h("p.quiet", { dir: "auto" }, description),
    h("div", {}, quotations),
    h("div.actions", {}, actions),
  );
}

/**
 * Open the dialog that keeps a theme as a class, under a name and a description of the person's.
 * @param {ThemesState} state
 * @param {Theme} theme
 */
function openRenameDialog(state, theme) {
  const { fields, readWording } = createWordingFields(theme);
  openFormDialog(`Rename “${theme.name}”`, fields, "Keep", () =>
    state.keepAs(theme, readWording()),
  );
}

/**
 * Open the dialog that makes a theme part of a class, or of another theme.
 * @param {ThemesState} state
 * @param {Theme} theme
 */
function openMergeDialog(state, theme) {
  const names = [...state.job.classNames, ...state.themes.map(({ name }) => name)];
  const otherNames = names.filter((name) => name !== theme.name);
  const choices = [["", "Choose a class or a theme"], ...otherNames.map((name) => [name, name])];
  const targetSelect = h("select", { required: true }, createSelectOptions(choices));
  const effect = h("p", {}, "Its words will be added to that one's description.");
  openFormDialog(
    `Merge “${theme.name}”`,
    [createField("Into", targetSelect), effect],
    "Merge",
    () => state.merge(theme, targetSelect.value),
  );
}
