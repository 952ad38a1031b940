// The screen that lists the keys.

import { button, find, h } from "./dom.js";

/** @type {Record<string, [string[], string][]>} */
const KEYS = {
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
  Everywhere: [
    [["Tab"], "Go to the next control. Enter presses a button, and Space ticks a row."],
    [["F1"], "Show this list."],
  ],
};

export function offerKeys() {
  find("#keys").addEventListener("click", openKeys);
  addEventListener("keydown", (event) => {
    if (event.key !== "F1") return;
    event.preventDefault();
    openKeys();
  });
}

function openKeys() {
  if (document.querySelector("dialog.keys")) return;
  const groups = Object.entries(KEYS).map(([title, lines]) => [
    h("h3", {}, title),
    h(
      "dl.meanings",
      {},
      lines.map(([keys, effect]) => [
        h(
          "dt",
          {},
          keys.map((key) => (key === "…" ? key : h("kbd", {}, key))),
        ),
        h("dd", {}, effect),
      ]),
    ),
  ]);
  const heading = h(
    "div.heading",
    {},
    h("h2", {}, "Keys"),
    button("Close", () => dialog.close()),
  );
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog.keys",
    { "aria-label": "Keys", onclose: () => dialog.remove() },
    heading,
    groups,
  );
  document.body.append(dialog);
  dialog.showModal();
}
