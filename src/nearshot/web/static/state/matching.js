// Which classes some typed text may mean, and which class a digit stands for.

/** @import { ClassInfo } from "#types" */

export const DIGIT_KEYS = 9;
const LEADING_NUMBER = /^[-+]?\d+(?:[.,]\d+)?(?![\p{L}\d.,])/u;
const BARE_NUMBER = /^[-+]?\d+(?:[.,]\d*)?$/;
const NEGATIONS = new Set(
  "not no non never without unable cannot can't nicht kein keine ohne pas sans sin senza nao sem niet geen не нет без".split(
    " ",
  ),
);

/**
 * Keep a function's results. Every name is looked at after every key, and there may be hundreds.
 * @param {(text: string) => string} simplify
 * @returns {(text: string) => string}
 */
function remembered(simplify) {
  const results = new Map();
  return (text) => {
    if (!results.has(text)) results.set(text, simplify(text));
    return results.get(text);
  };
}

/** Return text without what differs between keyboards. */
const folded = remembered((text) =>
  text
    .replace(/[‘’ʼ´`]/g, "'")
    .replace(/[“”]/g, '"')
    .replace(/[‐‑–—−]/g, "-")
    .normalize("NFKC")
    .replace(/\s+/g, " ")
    .toLowerCase()
    .trim(),
);

/** Return folded text without Latin accents, and with spaces for the marks that join words. */
const loose = remembered((text) =>
  folded(text)
    .normalize("NFD")
    .replace(/(?<=[a-z])\p{M}+/gu, "")
    .normalize("NFC")
    .replace(/(?:[\s_]|-(?!\d))+/g, " ")
    .trim(),
);

/**
 * Return the number that a name starts with, as in "4 stars", or else null.
 * @param {string} name
 */
function leadingNumber(name) {
  const found = LEADING_NUMBER.exec(folded(name));
  return found ? Number(found[0].replace(",", ".")) : null;
}

/**
 * Return the number that is all of some text, or else null.
 * @param {string} text
 */
export function bareNumber(text) {
  const plain = folded(text);
  return BARE_NUMBER.test(plain) ? Number(plain.replace(",", ".")) : null;
}

/**
 * Tell whether most of the classes are named by numbers.
 * @param {ClassInfo[]} classes
 */
export const isScale = (classes) =>
  2 * classes.filter(({ name }) => leadingNumber(name) !== null).length > classes.length;

/**
 * Return the name of the class that each digit stands for.
 *
 * On a scale, the key 4 means 4. If some level is no single digit, such as 10 or 3.5, all are
 * typed, so that the hand need not learn which ones take Enter.
 * @param {ClassInfo[]} classes
 * @returns {Map<string, string>}
 */
export function digitKeys(classes) {
  const names = classes.map(({ name }) => name);
  if (isScale(classes)) {
    const numbered = names.filter((name) => leadingNumber(name) !== null);
    const keys = new Map(numbered.map((name) => [String(leadingNumber(name)), name]));
    const areDigits = [...keys.keys()].every((key) => key.length === 1);
    return areDigits && keys.size === numbered.length ? keys : new Map();
  }
  const keys = new Map(names.slice(0, DIGIT_KEYS).map((name, place) => [String(place + 1), name]));
  const digits = names.filter((name) => /^\d$/.test(name));
  for (const [key, name] of keys) if (digits.includes(name)) keys.delete(key);
  for (const name of digits) keys.set(name, name);
  return keys;
}

/**
 * Tell whether a character may be the start of a name other than the given one.
 * @param {ClassInfo[]} classes
 * @param {string} character
 * @param {string} but
 */
export const startsAnother = (classes, character, but) =>
  classes.some(({ name }) => name !== but && folded(name).startsWith(folded(character)));

/**
 * @typedef {object} Match
 * @property {ClassInfo} info
 * @property {boolean} isSame Whether the text is this very name.
 * @property {boolean} isClear Whether Enter may take it without being pointed at it.
 */

/**
 * Return the classes that some text may mean, the likeliest first.
 * @param {ClassInfo[]} classes
 * @param {string} text
 * @param {boolean} areLevels
 * @returns {Match[]}
 */
export function matches(classes, text, areLevels) {
  const query = loose(text) || folded(text);
  const words = query.split(" ");
  const number = bareNumber(text);
  const keyed = digitKeys(classes).get(query);
  /** @param {string} within */
  const beginWords = (within) => {
    const own = [...within.split(" "), ...within.split(/[^\p{L}\p{M}\d]+/u)];
    return words.every((word) => own.some((one) => one.startsWith(word)));
  };

  const ranked = classes.map((info) => {
    const name = loose(info.name);
    const described = `${name} ${loose(info.description)}`;
    const isSame =
      folded(info.name) === folded(text) || (number !== null && bareNumber(name) === number);
    // "urgent" must not be taken for "not urgent", "agree" for "strongly agree", or "1" for "10".
    const isOpposite = name.split(" ").some((word) => NEGATIONS.has(word) && !words.includes(word));
    const isOtherNumber = number !== null && (leadingNumber(name) ?? number) !== number;
    const mayMatchWords = !(areLevels || isOpposite || isOtherNumber);
    const clearTests = [
      isSame,
      name === query,
      info.name === keyed,
      !isOtherNumber && name.startsWith(query),
      mayMatchWords && beginWords(name),
      mayMatchWords && beginWords(described),
    ];
    const rank = [...clearTests, words.every((word) => described.includes(word))].indexOf(true);
    return { info, rank, isSame, isClear: rank < clearTests.length };
  });
  return ranked.filter(({ rank }) => rank >= 0).sort((one, other) => one.rank - other.rank);
}
