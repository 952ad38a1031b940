// Tests of where the keys lead in a grid of tiles.

import assert from "node:assert/strict";
import { test } from "node:test";

import { findTileForKey } from "../../src/nearshot/web/static/state/grid.js";

/** List where `key` leads from each tile of a grid whose lines are 0 1 2, 3 4 5 and 6 7. */
function listDestinations(key) {
  const shape = { tileCount: 8, columnCount: 3 };
  return Array.from({ length: shape.tileCount }, (_, index) => findTileForKey(key, index, shape));
}

test("up and down keep the column, stop at the edges, and reach a short last line", () => {
  assert.deepEqual(listDestinations("ArrowUp"), [0, 1, 2, 0, 1, 2, 3, 4]);
  assert.deepEqual(listDestinations("ArrowDown"), [3, 4, 5, 6, 7, 7, 6, 7]);
});

test("left and right go on from line to line, and other keys are left to the browser", () => {
  assert.deepEqual(listDestinations("ArrowLeft"), [0, 0, 1, 2, 3, 4, 5, 6]);
  assert.deepEqual(listDestinations("ArrowRight"), [1, 2, 3, 4, 5, 6, 7, 7]);
  const fromMiddle = ["Home", "End", "Tab"].map((key) => listDestinations(key)[4]);
  assert.deepEqual(fromMiddle, [0, 7, null]);
});
