// One picture in the Review view's grid, with its tick, its value and its source.

import { formatNumber } from "../formatting.js";
import { getShownValue } from "../state/review.js";
import { createBar, createButton, h, setChildren, updateChildren } from "./dom.js";
import { createSuggestionButton, createValueButton, describeSource } from "./review_value.js";
import { buildImageUrl } from "./row.js";

/** @import { ListedRow, Row } from "#types" */
/** @import { ReviewState } from "../state/review.js" */

/** @typedef {ReturnType<typeof createTile>} Tile */

/** The longer side of a tile's picture, in pixels. Dense screens need twice a tile's width. */
const TILE_IMAGE_SIDE = 320;

/**
 * Create a row's tile. Return its element, its checkbox, and a function that brings it up to date.
 *
 * Only the caption is ever replaced, so the picture loads once and the checkbox keeps the focus.
 * @param {ReviewState} state
 * @param {Row} content The row's cells and picture, which never change.
 */
export function createTile(state, content) {
  const { row } = content;
  const caption = h("div.caption", { id: `caption-${row}` });
  const checkbox = h("input", {
    type: "checkbox",
    "aria-label": `Select row ${row + 1}`,
    "aria-describedby": caption.id,
  });
  checkbox.onchange = (event) => state.setTicked([row], checkbox.checked, event.timeStamp);
  checkbox.onkeydown = (event) => {
    if (event.key !== "Enter" || event.repeat) return;
    // The dialog is about to take the focus, and must not take this key as its answer.
    event.preventDefault();
    event.stopPropagation();
    state.openCorrection(row, event.timeStamp);
  };
  const rowNumber = h("span.row-number", { "aria-hidden": "true" }, formatNumber(row + 1));
  const picture = createPictureButton(state, content);
  const element = h("li.tile", { "data-row": row }, checkbox, picture, rowNumber, caption);

  /**
   * Show the row's tick, its value and its source.
   * @param {ListedRow} listedRow
   * @param {{ isTabStop: boolean }} options Whether the Tab key visits this tile's controls.
   */
  function draw(listedRow, { isTabStop }) {
    const tabIndex = isTabStop ? 0 : -1;
    checkbox.checked = state.ticks.has(row);
    checkbox.tabIndex = tabIndex;
    // A checkbox that was really disabled could not take the focus from the arrow keys.
    checkbox.ariaDisabled = checkbox.checked || state.canTick(listedRow) ? null : "true";
    // Tab stops are set on both the old and the new buttons, so that a move of the focus replaces
    // no button in the middle of a click.
    const newCaption = h("div", {}, createCaption(state, listedRow));
    for (const parent of [caption, newCaption]) {
      for (const button of parent.querySelectorAll("button")) button.tabIndex = tabIndex;
    }
    const hadFocus = caption.contains(document.activeElement);
    updateChildren(caption, [...newCaption.childNodes]);
    if (hadFocus && !caption.contains(document.activeElement)) checkbox.focus();
  }

  return { element, checkbox, draw };
}

/**
 * Create the button that shows a row's picture, or says that it has none, and opens the row.
 * @param {ReviewState} state
 * @param {Row} content
 */
function createPictureButton(state, { row, image: hasImage, fields }) {
  const cells = fields.map(({ text }) => text).filter(Boolean);
  const button = createButton("", (time) => state.openCorrection(row, time), {
    class: "picture",
    title: cells.join("\n") || null,
    tabindex: -1,
  });

  /**
   * Put a message in place of the picture, with the row's first cell to tell which file is meant.
   * @param {string} message
   */
  function showMessage(message) {
    setChildren(button, h("strong", {}, message), h("bdi", {}, cells[0]));
  }

  if (!hasImage) {
    showMessage("No picture");
    return button;
  }
  const image = h("img", {
    // The browser makes only a few requests at once, and a label must not queue behind pictures.
    fetchpriority: "low",
    src: buildImageUrl(row, TILE_IMAGE_SIDE),
    alt: `Picture of row ${row + 1}`,
    draggable: "false",
  });
  image.onload = () => {
    if (image.isConnected) state.pictures.markLoaded(row);
  };
  image.onerror = () => showMessage("Did not load");
  button.append(image);
  return button;
}

/**
 * Create what stands under a picture: its value, its source and confidence, and any suggestion.
 * @param {ReviewState} state
 * @param {ListedRow} listedRow
 */
function createCaption(state, listedRow) {
  const valueButton = createValueButton(state, listedRow);
  // One long name may be cut short, but every one of several labels must show.
  if (typeof getShownValue(listedRow) === "string") {
    valueButton.classList.add("clamped");
    valueButton.title = `${valueButton.title}: ${valueButton.textContent}`;
  }
  const confidence = listedRow.value === null ? listedRow.guess?.confidence : null;
  return [
    valueButton,
    h("span.quiet", {}, describeSource(listedRow)),
    confidence != null && createBar(0, confidence),
    createSuggestionButton(state, listedRow),
  ];
}
