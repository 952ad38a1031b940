// Building the options that are listed under the text box: classes, and ways to add one.

import { formatCount, listLevelPositions } from "../formatting.js";
import {
  assignDigitKeys,
  DIGIT_KEY_COUNT,
  findMatches,
  isNumericScale,
  parseNumber,
  startsOtherName,
} from "./matching.js";

/** @import { ClassInfo, Status } from "#types" */

/**
 * One entry in the list.
 * @typedef {object} Option
 * @property {string} id
 * @property {"class" | "add" | "ask position" | "show all"} action What choosing it does: pick a
 *   class, add the typed one, ask where the typed level goes, or expand the list.
 * @property {string} name The class's name or, for any other option, the text to show.
 * @property {string} [description]
 * @property {string} [key] The digit that chooses it.
 * @property {boolean} [keyNeedsEnter] Whether the digit also starts a name, so needs an Enter.
 * @property {string} [after] The level just below the one that it adds.
 * @property {boolean} [isDefault] Whether Enter takes it, unless the cursor is on another.
 */

/** Up to this many classes are all shown. With more, those past the ninth are found by typing. */
const MAX_FULL_LIST = 12;

/**
 * Return the classes in the order in which to list them for one row.
 *
 * Levels, and classes few enough to have a key each, keep their order, so that the user can learn
 * the keys. Otherwise the pinned classes come first, and then the likeliest.
 * @param {Status} status
 * @param {Map<string, number>} probabilities The row's predicted probability of each class. If it
 *   is empty, the classes with the most labels count as the likeliest.
 * @param {Set<string>} pinned
 */
export function orderClasses({ classes, order }, probabilities, pinned) {
  const areLevels =
    order !== "none" || (classes.length <= MAX_FULL_LIST && isNumericScale(classes));
  if (areLevels || classes.length <= DIGIT_KEY_COUNT) return classes;

  /**
   * Return a class's predicted probability or, if the row has no prediction, its count of labels.
   * @param {ClassInfo} classInfo
   */
  function scoreClass({ name, count }) {
    if (probabilities.size === 0) return count;
    return probabilities.get(name) ?? 0;
  }

  const likeliestFirst = [...classes].sort((a, b) => scoreClass(b) - scoreClass(a));
  return [
    ...likeliestFirst.filter(({ name }) => pinned.has(name)),
    ...likeliestFirst.filter(({ name }) => !pinned.has(name)),
  ];
}

/**
 * List the options for an empty box: classes with their keys, and "Show all" if some are hidden.
 * @param {ClassInfo[]} classes
 * @param {Set<string>} pinned The classes that are never hidden.
 * @param {{ showsAll: boolean }} options Whether the user has asked to see every class.
 * @returns {Option[]}
 */
export function listClassOptions(classes, pinned, { showsAll }) {
  const keyByName = new Map([...assignDigitKeys(classes)].map(([key, name]) => [name, key]));
  const isFullList = showsAll || classes.length <= MAX_FULL_LIST;
  const shownClasses = classes.filter(
    ({ name }, index) => isFullList || index < DIGIT_KEY_COUNT || pinned.has(name),
  );
  const options = shownClasses.map((classInfo) => {
    const key = keyByName.get(classInfo.name);
    const keyNeedsEnter = key !== undefined && startsOtherName(classes, key, classInfo.name);
    return { ...buildClassOption(classInfo), key, keyNeedsEnter };
  });
  if (shownClasses.length === classes.length) return options;
  const name = `Show all ${formatCount(classes.length, "class", "classes")}`;
  return [...options, { id: "show all", action: "show all", name }];
}

/**
 * List the options for typed text: the classes that match and, if it can be added, a way to add it.
 * @param {ClassInfo[]} classes
 * @param {string} text
 * @param {Status} status
 * @returns {Option[]}
 */
export function listMatchingOptions(classes, text, { fixedClasses, order }) {
  const areLevels = order !== "none";
  const matches = findMatches(classes, text, { areLevels });
  const options = matches.map(({ classInfo, isStrong }, index) => ({
    ...buildClassOption(classInfo),
    isDefault: index === 0 && isStrong,
  }));
  const isOffScale = order === "numbers" && parseNumber(text) === null;
  if (fixedClasses || isOffScale || matches.some(({ isExact }) => isExact)) return options;

  const isFirstClass = classes.length === 0;
  const name = `Add the ${areLevels ? "level" : "class"} “${text}”`;
  const action = order === "chosen" && !isFirstClass ? "ask position" : "add";
  // A slip of the finger must not make a class, so only the very first takes a single Enter.
  return [...options, { id: "add", action, name, isDefault: isFirstClass }];
}

/**
 * List one option for each position on the scale at which a new level could be added.
 * @param {ClassInfo[]} levels
 * @returns {Option[]}
 */
export function listPositionOptions(levels) {
  const positions = listLevelPositions(levels.map(({ name }) => name));
  return positions.map(({ after, text }) => ({
    id: `after ${after}`,
    action: "add",
    name: text,
    after,
  }));
}

/**
 * Build the option that chooses an existing class.
 * @param {ClassInfo} classInfo
 * @returns {Option}
 */
function buildClassOption({ name, description }) {
  return { id: `class ${name}`, action: "class", name, description };
}
