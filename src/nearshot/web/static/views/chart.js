// The charts of Progress: the estimated accuracy, or the rows found, against the labels so far.

import { formatNumber, formatPercent } from "../formatting.js";
import { svg } from "./dom.js";

/** @import { CurvePoint } from "#types" */

// Lengths are in pixels.
const HEIGHT = 280;
const MARGIN = { left: 46, right: 16, top: 14, bottom: 46 };
const MIN_TICK_SPACING = 90;
/** The y axis reaches at least this far below the goal. */
const ROOM_BELOW_GOAL = 0.1;
const ROOM_ABOVE_FOUND = 1.1;
const MIN_FOUND_AXIS = 5;

/**
 * How a chart is drawn, apart from its points.
 * @typedef {object} ChartSettings
 * @property {number} width In pixels.
 * @property {string} description What the chart shows, for a screen reader.
 * @property {string} xTitle
 * @property {number} xMax
 * @property {{ min: number, max: number, ticks: number[], format: (value: number) => string }} y
 * @property {number} [goal] The value at which to draw a line.
 */

/**
 * Create an SVG chart of the estimated accuracy as labels were added, with a line for the goal.
 * @param {CurvePoint[]} points At least one, in order of their number of labels.
 * @param {number} goal
 * @param {number} width In pixels.
 */
export function createAccuracyChart(points, goal, width) {
  const { labels, estimate } = points[points.length - 1];
  const min = chooseMinAccuracy(points, goal);
  const description =
    "Estimated accuracy against the number of labels. " +
    `At ${formatNumber(labels)} labels it is about ${formatPercent(estimate)}.`;
  const y = { min, max: 1, ticks: listAccuracyTicks(min), format: formatPercent };
  return createChart(points, { width, description, xTitle: "Labels", xMax: labels, y, goal });
}

/**
 * Create an SVG chart of the rows found against the rows read, out of all that there are to read.
 * @param {CurvePoint[]} points At least one, in order of the number of rows read.
 * @param {number} rowCount
 * @param {number} width In pixels.
 */
export function createSearchChart(points, rowCount, width) {
  const { labels: readCount, estimate: foundCount } = points[points.length - 1];
  const max = Math.max(MIN_FOUND_AXIS, Math.ceil(foundCount * ROOM_ABOVE_FOUND));
  const description =
    "Rows found against rows read. " +
    `${formatNumber(foundCount)} were found among the ${formatNumber(readCount)} read.`;
  const y = { min: 0, max, ticks: listRoundNumbers(max, 6), format: formatNumber };
  // Early on, a scale of all the rows would squeeze the whole curve against the axis.
  const xMax = Math.min(rowCount, 2 * readCount);
  return createChart(points, { width, description, xTitle: "Rows read", xMax, y });
}

/**
 * Create an SVG line chart of `points`, with a dot on the last one and a line at any goal.
 * @param {CurvePoint[]} points
 * @param {ChartSettings} settings
 */
function createChart(points, { width, description, xTitle, xMax, y: yScale, goal }) {
  const { left, right, top, bottom } = MARGIN;
  const latest = points[points.length - 1];

  /**
   * Return the x coordinate for a number of labels.
   * @param {number} labels
   */
  function toX(labels) {
    return left + ((width - left - right) * labels) / xMax;
  }

  /**
   * Return the y coordinate for a value.
   * @param {number} value
   */
  function toY(value) {
    return top + ((HEIGHT - top - bottom) * (yScale.max - value)) / (yScale.max - yScale.min);
  }

  /**
   * Create a horizontal line across the chart at a value.
   * @param {number} value
   * @param {string} cssClass
   */
  function createRule(value, cssClass) {
    const y = toY(value);
    return svg("line", { class: cssClass, x1: left, x2: width - right, y1: y, y2: y });
  }

  const yAxis = yScale.ticks.map((value) => [
    createRule(value, "grid"),
    svg("text", { x: left - 8, y: toY(value) + 4, "text-anchor": "end" }, yScale.format(value)),
  ]);
  const xAxis = listRoundNumbers(xMax, Math.max(2, width / MIN_TICK_SPACING)).map((labels) =>
    createCentredText(toX(labels), HEIGHT - bottom + 18, formatNumber(labels)),
  );
  const vertices = points.map(({ labels, estimate }) => `${toX(labels)},${toY(estimate)}`);
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": description },
    yAxis,
    xAxis,
    createCentredText((left + width) / 2, HEIGHT - 6, xTitle),
    goal !== undefined && [
      createRule(goal, "goal"),
      svg("text", { class: "goal", x: left + 6, y: toY(goal) + 16 }, "Your goal"),
    ],
    svg("polyline", { class: "curve", points: vertices.join(" ") }),
    svg("circle", { cx: toX(latest.labels), cy: toY(latest.estimate), r: 4 }),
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
 * List round whole numbers from 0 up to `max`, to mark on an axis.
 * @param {number} max
 * @param {number} maxIntervals
 */
function listRoundNumbers(max, maxIntervals) {
  const minStep = Math.max(1, max / maxIntervals);
  const powerOfTen = 10 ** Math.floor(Math.log10(minStep));
  const multiplier = [1, 2, 5].find((factor) => powerOfTen * factor >= minStep) ?? 10;
  const step = powerOfTen * multiplier;
  const length = Math.floor(max / step) + 1;
  return Array.from({ length }, (_, index) => index * step);
}
