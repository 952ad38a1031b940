// A row as a person reads it: in full, or as an excerpt in a list.

import { h } from "./dom.js";

/** @import { Cell, Row } from "#types" */

const EMPTY = () => h("span.quiet", {}, "empty");

/**
 * @param {Cell[]} fields
 * @param {string} name
 */
function pairs(fields, name) {
  const each = fields.map((one) =>
    h("div", {}, h("dt", { dir: "auto" }, one.name), h("dd", { dir: "auto" }, one.text || EMPTY())),
  );
  return fields.length > 0 && h(`dl.${name}`, {}, each);
}

/**
 * @param {Row} about
 * @param {number} side
 */
function picture(about, side) {
  const source = { src: `api/images/${about.row}?side=${side}`, alt: `Image ${about.row + 1}` };
  return about.image && h("img", source);
}

/** @param {Row} about */
export function wholeRow(about) {
  const texts = about.fields.filter((one) => one.kind === "text");
  const written = texts.map((one) => [
    texts.length > 1 && h("h3", { dir: "auto" }, one.name),
    h(`p.text${one.text.length > 400 ? ".long" : ""}`, { dir: "auto" }, one.text || EMPTY()),
  ]);
  const used = about.fields.filter((one) => one.kind && one.kind !== "text");
  const unused = about.fields.filter((one) => !one.kind && one.text);
  return [picture(about, 1200), written, pairs(used, "fields"), pairs(unused, "aside")];
}

/** @param {Row} about */
export function excerpt(about) {
  const texts = about.fields.filter((one) => one.kind === "text" && one.text);
  const others = about.fields.filter((one) => one.kind !== "text");
  const written = texts.map((one) => h("p", { dir: "auto" }, one.text));
  const isBlank = !texts.length && !others.length;
  return h(
    "div.excerpt",
    {},
    picture(about, 160),
    written,
    pairs(others, "aside"),
    isBlank && EMPTY(),
  );
}
