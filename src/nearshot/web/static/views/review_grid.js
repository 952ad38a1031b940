// The Review view's rows as a grid of pictures, and the keys that move among them.

import { findTileForKey } from "../state/grid.js";
import { h, setChildren } from "./dom.js";
import { createTile } from "./review_tile.js";

/** @import { ReviewState } from "../state/review.js" */
/** @import { Layout, LayoutContext } from "./review.js" */
/** @import { Tile } from "./review_tile.js" */

/**
 * Create the grid, which has a tile for each row of the page.
 *
 * Tab visits only one tile, so that the buttons above the grid are near to every picture.
 * @param {ReviewState} state
 * @param {LayoutContext} context
 * @returns {Layout}
 */
export function createReviewGrid(state, { selectAll, pinnedBar, signal }) {
  const element = h("ul.tiles", { role: "list", "aria-label": "Pictures" });
  /** @type {Map<number, Tile>} The tile of each row on the page, in order. */
  let tiles = new Map();
  /** @type {number | null} The row that had the focus last. */
  let currentRow = null;

  /** Bring the tiles up to date. A row that stays on the page keeps its tile. */
  function draw() {
    const { rows } = state;
    const hasOtherRows = rows.map(({ row }) => row).join() !== [...tiles.keys()].join();
    if (hasOtherRows) replaceTiles();
    const tabStopRow = findTabStopRow();
    for (const listedRow of rows) {
      tiles.get(listedRow.row)?.draw(listedRow, { isTabStop: listedRow.row === tabStopRow });
    }
  }

  /** Put the tiles of the page's rows in the grid, and keep the focus if it was there. */
  function replaceTiles() {
    const hadFocus = element.contains(document.activeElement);
    const oldTiles = tiles;
    tiles = new Map();
    for (const listedRow of state.rows) {
      tiles.set(listedRow.row, oldTiles.get(listedRow.row) ?? createTile(state, listedRow));
    }
    state.pictures.forget([...oldTiles.keys()].filter((row) => !tiles.has(row)));
    setChildren(
      element,
      [...tiles.values()].map((tile) => tile.element),
    );
    if (hadFocus) focusRow(findTabStopRow());
  }

  /** Return the row that had the focus last or, if that has left the page, the first row. */
  function findTabStopRow() {
    const [firstRow] = tiles.keys();
    return currentRow !== null && tiles.has(currentRow) ? currentRow : firstRow;
  }

  /**
   * Give the focus to a row's tile, if the row is on the page.
   * @param {number} row
   */
  function focusRow(row) {
    tiles.get(row)?.checkbox.focus({ preventScroll: true });
  }

  /**
   * Make the tile that took the focus the tab stop and, unless it was clicked, bring it into view.
   * @param {FocusEvent} event
   */
  function handleFocusIn({ target }) {
    const tile = target instanceof Element ? target.closest("li") : null;
    if (!tile) return;
    currentRow = Number(tile.dataset.row);
    // The focus also moves during a draw, which must finish first.
    queueMicrotask(draw);
    if (tile.querySelector(":focus-visible")) scrollToTile(tile);
  }

  /**
   * Scroll just far enough to show a whole tile and its focus ring, clear of the pinned bar.
   * @param {Element} tile
   */
  function scrollToTile(tile) {
    element.style.setProperty("--pinned-height", `${pinnedBar.offsetHeight}px`);
    tile.scrollIntoView({ block: "nearest" });
  }

  /**
   * Move the focus for an arrow key, Home or End. With the focus nowhere, arrows enter the grid.
   * @param {KeyboardEvent} event
   */
  function handleKeyDown(event) {
    const isInGrid = element.contains(document.activeElement);
    const isEntering = document.activeElement === document.body && event.key.startsWith("Arrow");
    const isShortcut = event.altKey || event.ctrlKey || event.metaKey;
    const isCovered = Boolean(document.querySelector("dialog[open]"));
    if (!(isInGrid || isEntering) || isShortcut || isCovered || tiles.size === 0) return;
    const rows = [...tiles.keys()];
    const index = rows.indexOf(findTabStopRow());
    const columnCount = getComputedStyle(element).gridTemplateColumns.split(" ").length;
    const shape = { tileCount: rows.length, columnCount };
    const nextIndex = isInGrid ? findTileForKey(event.key, index, shape) : index;
    if (nextIndex === null) return;
    event.preventDefault();
    focusRow(rows[nextIndex]);
    scrollToTile(element.children[nextIndex]);
  }

  pinnedBar.prepend(h("label.select-all", {}, selectAll, "Select all"));
  element.addEventListener("focusin", handleFocusIn);
  document.addEventListener("keydown", handleKeyDown, { signal });
  signal.addEventListener("abort", () => state.pictures.forget([...tiles.keys()]));
  return { element, draw, focusRow };
}
