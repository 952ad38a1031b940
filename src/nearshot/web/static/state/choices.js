// The list of options under the text box: the order of its classes, and which option Enter takes.

import { assignDigitKeys, isNumericScale, startsOtherName } from "./matching.js";
import {
  listClassOptions,
  listMatchingOptions,
  listPositionOptions,
  orderClasses,
} from "./options.js";

/** @import { ClassInfo, Status } from "#types" */
/** @import { Job } from "./job.js" */
/** @import { KeyPress } from "./keys.js" */
/** @import { Option } from "./options.js" */

/**
 * The options on offer at one moment.
 * @typedef {object} Menu
 * @property {Option[]} options
 * @property {Option | undefined} highlighted The option that Enter takes, if any.
 */

/**
 * The classes in the order in which they are offered for one row, and the state of that list.
 *
 * It works from a snapshot of the classes, so that no digit key changes its meaning unseen.
 */
export class ChoiceList {
  /**
   * Whether to list the first classes, all of them, or the positions for a new level.
   * @type {"some" | "all" | "positions"}
   */
  mode = "some";
  /** @type {string | null} The id of the option that the arrow keys have moved to. */
  cursorId = null;
  #job;
  /** @type {ClassInfo[]} */
  #classes = [];
  /** The fingerprint of the status from which the snapshot was taken. */
  #fingerprint = "";

  /** @param {Job} job */
  constructor(job) {
    this.#job = job;
  }

  /** Tell whether the job's classes or its task have changed since `arrange` was last called. */
  get isOutdated() {
    return this.#fingerprint !== fingerprintClasses(this.#job.status);
  }

  /** Tell whether most of the classes are named by numbers, as in a rating from 1 to 5. */
  get isNumericScale() {
    return isNumericScale(this.#classes);
  }

  /**
   * Take a snapshot of the job's classes, in the order in which to offer them for one row.
   * @param {Map<string, number>} probabilities The row's predicted probability of each class.
   * @param {Set<string>} pinned The classes to put first, if the list is reordered.
   */
  arrange(probabilities, pinned) {
    this.#classes = orderClasses(this.#job.status, probabilities, pinned);
    this.#fingerprint = fingerprintClasses(this.#job.status);
  }

  /** Go back to the short list of classes, with the cursor on no option. */
  reset() {
    this.mode = "some";
    this.cursorId = null;
  }

  /**
   * Return the options to show, with the one at the cursor, or else the default, highlighted.
   * @param {string} typedText The trimmed text of the box, which filters the classes.
   * @param {Set<string>} pinned The classes that a shortened list must still show.
   * @returns {Menu}
   */
  buildMenu(typedText, pinned) {
    const options = this.#listOptions(typedText, pinned);
    const atCursor = options.find(({ id }) => id === this.cursorId);
    const highlighted = atCursor ?? options.find(({ isDefault }) => isDefault);
    return { options, highlighted };
  }

  /**
   * Move the cursor to the option after or before the highlighted one, wrapping at the ends.
   * @param {Menu} menu
   * @param {1 | -1} step 1 moves down, and -1 up.
   */
  moveCursor({ options, highlighted }, step) {
    const entryIndex = step > 0 ? 0 : -1;
    const index = highlighted ? options.indexOf(highlighted) + step : entryIndex;
    this.cursorId = options.at(index % options.length)?.id ?? null;
  }

  /**
   * Return the name of the class that a digit key chooses at once, or null if it chooses none.
   *
   * A key that could also be the start of another class's name chooses none.
   * @param {KeyPress} press
   */
  findShortcutClass({ digit, character }) {
    const name = assignDigitKeys(this.#classes).get(digit);
    if (name === undefined || startsOtherName(this.#classes, character, name)) return null;
    return name;
  }

  /**
   * List a new level's positions in that mode, or else the matches for any text, or the classes.
   * @param {string} typedText
   * @param {Set<string>} pinned The classes that a shortened list must still show.
   */
  #listOptions(typedText, pinned) {
    if (this.mode === "positions") return listPositionOptions(this.#classes);
    if (typedText) return listMatchingOptions(this.#classes, typedText, this.#job.status);
    return listClassOptions(this.#classes, pinned, { showsAll: this.mode === "all" });
  }
}

/**
 * Return a string that changes whenever the task, the names of the classes or their order does.
 * @param {Status} status
 */
function fingerprintClasses({ task, classes }) {
  const names = classes.map(({ name }) => name);
  return JSON.stringify([task, names]);
}
