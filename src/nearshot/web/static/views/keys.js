// The dialog that lists the keyboard shortcuts.

import { createButton, findElement, h } from "./dom.js";

/**
 * Some keys, and what they do. An "…" among the keys stands for those between its neighbours.
 * @typedef {[keys: string[], effect: string]} KeyHelp
 */

/** @type {Record<string, KeyHelp[]>} */
const HELP_BY_HEADING = {
  "Giving a label, in Label or in a row of Review": [
    [
      ["1", "…", "9"],
      "Choose the class that shows this key. With several labels, tick or untick it.",
    ],
    [["Enter"], "Take the highlighted class or else the guess. Save the ticks, or the number."],
    [["a", "…", "z"], "Find a class by its name or description, or name a new one."],
    [["/"], "Go to the box, where digits are text too."],
    [["↓", "↑"], "Highlight another of the classes that were found."],
    [["Esc"], "Empty the box. In Review, then close the row."],
  ],
  "Moving, in Label": [
    [["→"], "Skip the row, or go forward again."],
    [["←"], "Go back through the rows that you have answered."],
    [["Ctrl Z"], "Undo the last label or skip. On a Mac, ⌘ Z does too."],
    [["?"], "Show or hide the reasons for the guess."],
  ],
  "Among pictures, in Review": [
    [
      ["←", "→"],
      "Go to the previous or the next picture. Home and End go to the first and the last.",
    ],
    [["↑", "↓"], "Go to the picture above or below."],
    [["Space"], "Tick or untick the picture."],
    [["Enter"], "See the picture larger, and change its label."],
  ],
  Everywhere: [
    [["Tab"], "Go to the next control. Enter presses a button, and Space ticks a row."],
    [["F1"], "Show this list."],
  ],
};

/** Make the Keys button and the F1 key open the list of keyboard shortcuts. */
export function enableKeyHelp() {
  findElement("#keys").addEventListener("click", openKeyHelp);
  addEventListener("keydown", (event) => {
    if (event.key !== "F1") return;
    event.preventDefault();
    openKeyHelp();
  });
}

/** Open the dialog that lists the keyboard shortcuts, unless it is open already. */
function openKeyHelp() {
  if (document.querySelector("dialog.keys")) return;
  const sections = Object.entries(HELP_BY_HEADING).map(([heading, entries]) => [
    h("h3", {}, heading),
    h("dl.meanings", {}, entries.map(createKeyEntry)),
  ]);
  const closeButton = createButton("Close", () => dialog.close());
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog.keys",
    { "aria-label": "Keys", onclose: () => dialog.remove() },
    h("div.heading", {}, h("h2", {}, "Keys"), closeButton),
    sections,
  );
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * Create the `<dt>` that shows some keys, and the `<dd>` that says what they do.
 * @param {KeyHelp} help
 */
function createKeyEntry([keys, effect]) {
  const keyCaps = keys.map((key) => (key === "…" ? key : h("kbd", {}, key)));
  return [h("dt", {}, keyCaps), h("dd", {}, effect)];
}
