// The list that a picker shows: classes, and ways to add one.

import { count, places } from "../formatting.js";
import { bareNumber, DIGIT_KEYS, digitKeys, isScale, matches, startsAnother } from "./matching.js";

/** @import { ClassInfo, Status } from "#types" */

/**
 * @typedef {object} Option
 * @property {string} id
 * @property {"class" | "add" | "ask place" | "show all"} action
 * @property {string} name The class's, or the option's own words.
 * @property {string} [description]
 * @property {string} [key] The digit that chooses it.
 * @property {boolean} [keyNeedsEnter]
 * @property {string} [after] The level that a new one follows.
 * @property {boolean} [isDefault] Whether Enter takes it, unless another is pointed at.
 */

/** So many classes are all shown. Of more, those without a key are found by typing. */
const FEW = 12;

/**
 * Order the classes for one row. A few keep their keys, so that the hands can learn them. Of
 * many, the ticked and the likeliest get one.
 * @param {Status} status
 * @param {Map<string, number>} chances
 * @param {Set<string>} first
 */
export function arranged({ classes, order }, chances, first) {
  const keepsOrder = order !== "none" || (classes.length <= FEW && isScale(classes));
  if (classes.length <= DIGIT_KEYS || keepsOrder) return classes;
  /** @param {ClassInfo} info */
  const merit = (info) => (chances.size ? (chances.get(info.name) ?? 0) : info.count);
  return [...classes].sort(
    (a, b) => Number(first.has(b.name)) - Number(first.has(a.name)) || merit(b) - merit(a),
  );
}

/**
 * List the classes while nothing is typed. One that is `marked` is never left out.
 * @param {ClassInfo[]} classes
 * @param {Set<string>} marked
 * @param {boolean} showsAll
 * @returns {Option[]}
 */
export function restingOptions(classes, marked, showsAll) {
  const keys = new Map([...digitKeys(classes)].map(([key, name]) => [name, key]));
  const shown = classes.filter(
    ({ name }, place) =>
      showsAll || classes.length <= FEW || place < DIGIT_KEYS || marked.has(name),
  );
  const options = shown.map((info) => {
    const key = keys.get(info.name);
    const keyNeedsEnter = key !== undefined && startsAnother(classes, key, info.name);
    return { ...classOption(info), key, keyNeedsEnter };
  });
  if (shown.length === classes.length) return options;
  const name = `Show all ${count(classes.length, "class", "classes")}`;
  return [...options, { id: "show all", action: "show all", name }];
}

/**
 * List what some typed text may mean.
 * @param {ClassInfo[]} classes
 * @param {string} text
 * @param {Status} status
 * @returns {Option[]}
 */
export function typedOptions(classes, text, { fixedClasses, order }) {
  const found = matches(classes, text, order !== "none");
  const options = found.map(({ info, isClear }, place) => ({
    ...classOption(info),
    isDefault: place === 0 && isClear,
  }));
  const isOffScale = order === "numbers" && bareNumber(text) === null;
  if (fixedClasses || isOffScale || found.some(({ isSame }) => isSame)) return options;
  const name = `Add the ${order === "none" ? "class" : "level"} “${text}”`;
  const action = order === "chosen" && classes.length ? "ask place" : "add";
  // A slip of the finger must not make a class, so only the very first takes a single Enter.
  return [...options, { id: "add", action, name, isDefault: !classes.length }];
}

/**
 * List the places that a new level could take.
 * @param {ClassInfo[]} levels
 * @returns {Option[]}
 */
export function placeOptions(levels) {
  return places(levels.map(({ name }) => name)).map(({ after, words }) => ({
    id: `after ${after}`,
    action: "add",
    name: words,
    after,
  }));
}

/**
 * @param {ClassInfo} info
 * @returns {Option}
 */
const classOption = ({ name, description }) => ({
  id: `class ${name}`,
  action: "class",
  name,
  description,
});
