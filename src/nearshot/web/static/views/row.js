// A row's content as the user reads it: in full, or as an excerpt in a list.

import { createButton, h } from "./dom.js";

/** @import { Cell, Row } from "#types" */

// The most pixels that the longer side of a row's image may have.
const FULL_IMAGE_SIDE = 1200;
const THUMBNAIL_SIDE = 160;
/** Text with more characters than this is styled as long. */
const LONG_TEXT_LENGTH = 400;

/**
 * Create a row's whole content: its image, its texts, the model's other inputs, and unused cells.
 * @param {Row} row
 */
export function createFullRow(row) {
  const textCells = row.fields.filter(({ kind }) => kind === "text");
  const otherInputCells = row.fields.filter(({ kind }) => kind && kind !== "text");
  const unusedCells = row.fields.filter(({ kind, text }) => !kind && text);
  const texts = textCells.map(({ name, text, original }) => {
    const selector = text.length > LONG_TEXT_LENGTH ? "p.text.long" : "p.text";
    return [
      textCells.length > 1 && h("h3", { dir: "auto" }, name),
      h(selector, { dir: "auto" }, text || createEmptyMarker()),
      original ? createOriginalButton(name, original) : null,
    ];
  });
  return [
    createImage(row, FULL_IMAGE_SIDE),
    texts,
    createCellList(otherInputCells, "fields"),
    createCellList(unusedCells, "aside"),
  ];
}

/**
 * Create a compact version of a row for a list: a thumbnail, its texts, and its other cells.
 * @param {Row} row
 */
export function createRowExcerpt(row) {
  const textCells = row.fields.filter(({ kind, text }) => kind === "text" && text);
  const otherCells = row.fields.filter(({ kind }) => kind !== "text");
  const isBlank = textCells.length === 0 && otherCells.length === 0;
  return h(
    "div.excerpt",
    {},
    createImage(row, THUMBNAIL_SIDE),
    textCells.map(({ text }) => h("p", { dir: "auto" }, text)),
    createCellList(otherCells, "aside"),
    isBlank && createEmptyMarker(),
  );
}

/**
 * Create the button that shows a cell as it was, with its markup, quotations and signature.
 * @param {string} name The name of the cell's column.
 * @param {string} original
 */
function createOriginalButton(name, original) {
  // The text is in the element, so that a button is never kept for another row's cell.
  const cell = h("span", { hidden: true }, original);
  const button = createButton("Show the original", () => openOriginal(name, original), {
    class: "plain",
  });
  return h("div.show-original", {}, button, cell);
}

/**
 * Open a dialog that shows a cell's original content, as text.
 * @param {string} name The name of the cell's column.
 * @param {string} original
 */
function openOriginal(name, original) {
  const closeButton = createButton("Close", () => dialog.close());
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog.wide.original",
    { "aria-label": "The original cell", onclose: () => dialog.remove() },
    h("div.heading", {}, h("h2", {}, h("bdi", {}, name), ", as in the file"), closeButton),
    h("p", { dir: "auto" }, original),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * Create a description list of cells' column names and contents, or null if there are no cells.
 * @param {Cell[]} cells
 * @param {string} cssClass
 */
function createCellList(cells, cssClass) {
  if (cells.length === 0) return null;
  const entries = cells.map(({ name, text }) => {
    const content = text || createEmptyMarker();
    return h("div", {}, h("dt", { dir: "auto" }, name), h("dd", { dir: "auto" }, content));
  });
  return h(`dl.${cssClass}`, {}, entries);
}

/**
 * Create the `<img>` for a row, or null if the row has no image.
 * @param {Row} row
 * @param {number} side The most pixels that its longer side may have.
 */
function createImage({ row, image: hasImage }, side) {
  if (!hasImage) return null;
  return h("img", { src: buildImageUrl(row, side), alt: `Image ${row + 1}` });
}

/**
 * Build the address of a row's image.
 * @param {number} row
 * @param {number} side The most pixels that its longer side may have.
 */
export function buildImageUrl(row, side) {
  return `api/images/${row}?side=${side}`;
}

/** Create the word "empty" in faint type, to stand in for a cell or a row that has no content. */
function createEmptyMarker() {
  return h("span.quiet", {}, "empty");
}
