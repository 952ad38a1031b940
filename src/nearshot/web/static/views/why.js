// The reasons for a guess.

import { spell } from "../formatting.js";
import { bar, h } from "./dom.js";
import { excerpt } from "./row.js";

/** @import { Why } from "#types" */

/**
 * @param {Why | null} why
 * @param {boolean} isNumber
 */
export function explanation(why, isNumber) {
  if (!why) return h("p.quiet", {}, "Working it out…");
  const [towards, against] = isNumber ? ["raises it", "lowers it"] : ["", "against"];
  const most = Math.max(...why.reasons.map(({ weight }) => Math.abs(weight)));
  const reasons = why.reasons.map(({ name, weight }) =>
    h(
      "li",
      {},
      h("bdi", {}, name),
      h("span.quiet", {}, weight < 0 ? against : towards),
      bar(0, Math.abs(weight) / most),
    ),
  );
  const examples = why.examples.map((row) =>
    h("li", {}, excerpt(row), row.value !== null && h("bdi.tag", {}, spell(row.value))),
  );
  return [
    reasons.length > 0 && [h("h3", {}, "What counted most"), h("ul.reasons", {}, reasons)],
    h("h3", {}, "Your most similar labels"),
    examples.length
      ? h("ul.examples", {}, examples)
      : h("p.quiet", {}, "None yet. The guess rests on the classes' names."),
  ];
}
