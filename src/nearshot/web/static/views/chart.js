// The estimated accuracy of the file against the number of labels, with the goal.

import { svg } from "./dom.js";
import { number, percent } from "../formatting.js";

/** @import { CurvePoint } from "#types" */

const HEIGHT = 280;
const MARGIN = { left: 46, right: 16, top: 14, bottom: 46 };

/**
 * Return multiples of 1, 2 or 5, about as many as fit.
 * @param {number} most
 * @param {number} room
 */
function ticks(most, room) {
  const rough = Math.max(1, most / Math.max(2, room / 90));
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * ([1, 2, 5].find((factor) => unit * factor >= rough) ?? 10);
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, place) => place * step);
}

/**
 * @param {CurvePoint[]} points
 * @param {number} goal
 * @param {number} width
 */
export function chart(points, goal, width) {
  const { left, right, top, bottom } = MARGIN;
  const { labels: most, estimate: latest } = points[points.length - 1];
  const floor = Math.max(
    0,
    Math.floor(5 * Math.min(goal - 0.1, ...points.map((point) => point.estimate))) / 5,
  );
  /** @param {number} labels */
  const x = (labels) => left + ((width - left - right) * labels) / most;
  /** @param {number} share */
  const y = (share) => top + ((HEIGHT - top - bottom) * (1 - share)) / (1 - floor);
  const path = points.map((point) => `${x(point.labels)},${y(point.estimate)}`).join(" ");
  /** @type {(share: number, name: string) => SVGElement} */
  const across = (share, name) =>
    svg("line", { class: name, x1: left, x2: width - right, y1: y(share), y2: y(share) });
  const step = floor >= 0.6 ? 0.1 : 0.2;
  const levels = Array.from(
    { length: Math.round((1 - floor) / step) + 1 },
    (_, place) => floor + step * place,
  );
  const label = `Estimated accuracy against the number of labels. At ${number(most)} labels it is about ${percent(latest)}.`;
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": label },
    levels.map((share) => [
      across(share, "grid"),
      svg("text", { x: left - 8, y: y(share) + 4, "text-anchor": "end" }, percent(share)),
    ]),
    ticks(most, width).map((n) =>
      svg("text", { x: x(n), y: HEIGHT - bottom + 18, "text-anchor": "middle" }, number(n)),
    ),
    svg("text", { x: (left + width) / 2, y: HEIGHT - 6, "text-anchor": "middle" }, "Labels"),
    across(goal, "goal"),
    svg("text", { class: "goal", x: left + 6, y: y(goal) + 16 }, "Your goal"),
    svg("polyline", { class: "curve", points: path }),
    svg("circle", { cx: x(most), cy: y(latest), r: 4 }),
  );
}
