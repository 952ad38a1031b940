// The chart of the file's estimated accuracy against the number of labels.

import { formatNumber, formatPercent } from "../formatting.js";
import { svg } from "./dom.js";

/** @import { CurvePoint } from "#types" */

// Lengths are in pixels.
const HEIGHT = 280;
const MARGIN = { left: 46, right: 16, top: 14, bottom: 46 };
const MIN_TICK_SPACING = 90;
/** The y axis reaches at least this far below the goal. */
const ROOM_BELOW_GOAL = 0.1;

/**
 * Create an SVG chart of the estimated accuracy as labels were added, with a line for the goal.
 * @param {CurvePoint[]} points At least one, in order of their number of labels.
 * @param {number} goal
 * @param {number} width In pixels.
 */
export function createAccuracyChart(points, goal, width) {
  const { left, right, top, bottom } = MARGIN;
  const { labels: labelCount, estimate: latestEstimate } = points[points.length - 1];
  const minAccuracy = chooseMinAccuracy(points, goal);

  /**
   * Return the x coordinate for a number of labels.
   * @param {number} labels
   */
  function toX(labels) {
    return left + ((width - left - right) * labels) / labelCount;
  }

  /**
   * Return the y coordinate for an accuracy.
   * @param {number} accuracy
   */
  function toY(accuracy) {
    return top + ((HEIGHT - top - bottom) * (1 - accuracy)) / (1 - minAccuracy);
  }

  /**
   * Create a horizontal line across the chart at an accuracy.
   * @param {number} accuracy
   * @param {string} cssClass
   */
  function createRule(accuracy, cssClass) {
    const y = toY(accuracy);
    return svg("line", { class: cssClass, x1: left, x2: width - right, y1: y, y2: y });
  }

  const yAxis = listAccuracyTicks(minAccuracy).map((accuracy) => [
    createRule(accuracy, "grid"),
    svg(
      "text",
      { x: left - 8, y: toY(accuracy) + 4, "text-anchor": "end" },
      formatPercent(accuracy),
    ),
  ]);
  const xAxis = listLabelCountTicks(labelCount, width).map((labels) =>
    createCentredText(toX(labels), HEIGHT - bottom + 18, formatNumber(labels)),
  );
  const vertices = points.map(({ labels, estimate }) => `${toX(labels)},${toY(estimate)}`);
  const description =
    "Estimated accuracy against the number of labels. " +
    `At ${formatNumber(labelCount)} labels it is about ${formatPercent(latestEstimate)}.`;
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": description },
    yAxis,
    xAxis,
    createCentredText((left + width) / 2, HEIGHT - 6, "Labels"),
    createRule(goal, "goal"),
    svg("text", { class: "goal", x: left + 6, y: toY(goal) + 16 }, "Your goal"),
    svg("polyline", { class: "curve", points: vertices.join(" ") }),
    svg("circle", { cx: toX(labelCount), cy: toY(latestEstimate), r: 4 }),
  );
}

/**
 * Create SVG text that is centred on `x`, with its baseline at `y`.
 * @param {number} x
 * @param {number} y
 * @param {string} text
 */
function createCentredText(x, y, text) {
  return svg("text", { x, y, "text-anchor": "middle" }, text);
}

/**
 * Return the accuracy at the foot of the y axis: a multiple of 20% that leaves everything in sight.
 * @param {CurvePoint[]} points
 * @param {number} goal
 */
function chooseMinAccuracy(points, goal) {
  const lowest = Math.min(goal - ROOM_BELOW_GOAL, ...points.map(({ estimate }) => estimate));
  return Math.max(0, Math.floor(5 * lowest) / 5);
}

/**
 * List the accuracies to mark on the y axis, from `minAccuracy` to 1 in steps of 10% or 20%.
 * @param {number} minAccuracy
 */
function listAccuracyTicks(minAccuracy) {
  const step = minAccuracy >= 0.6 ? 0.1 : 0.2;
  const length = Math.round((1 - minAccuracy) / step) + 1;
  return Array.from({ length }, (_, index) => minAccuracy + step * index);
}

/**
 * List round numbers from 0 up to `labelCount` to mark on the x axis, about as many as fit.
 * @param {number} labelCount
 * @param {number} width The chart's width in pixels.
 */
function listLabelCountTicks(labelCount, width) {
  const maxIntervals = Math.max(2, width / MIN_TICK_SPACING);
  const minStep = Math.max(1, labelCount / maxIntervals);
  const powerOfTen = 10 ** Math.floor(Math.log10(minStep));
  const multiplier = [1, 2, 5].find((factor) => powerOfTen * factor >= minStep) ?? 10;
  const step = powerOfTen * multiplier;
  const length = Math.floor(labelCount / step) + 1;
  return Array.from({ length }, (_, index) => index * step);
}
