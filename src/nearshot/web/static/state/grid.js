// Where the keys lead in a grid of tiles.

/**
 * Return the position of the tile that a key leads to, or null if the key moves nothing.
 *
 * Left and right follow the reading order from line to line. No key leads out of the grid.
 * @param {string} key The key's name in its event, such as "ArrowUp".
 * @param {number} index The position of the tile that has the focus.
 * @param {{ tileCount: number, columnCount: number }} shape
 */
export function findTileForKey(key, index, { tileCount, columnCount }) {
  const lastIndex = tileCount - 1;
  const isOnLastLine = Math.floor(index / columnCount) === Math.floor(lastIndex / columnCount);
  switch (key) {
    case "ArrowLeft":
      return Math.max(index - 1, 0);
    case "ArrowRight":
      return Math.min(index + 1, lastIndex);
    case "ArrowUp":
      return index < columnCount ? index : index - columnCount;
    case "ArrowDown":
      // The last line may be too short to have a tile straight below.
      return isOnLastLine ? index : Math.min(index + columnCount, lastIndex);
    case "Home":
      return 0;
    case "End":
      return lastIndex;
    default:
      return null;
  }
}
