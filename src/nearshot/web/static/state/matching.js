// Finding the classes that typed text may mean, and the class that each digit key stands for.

/** @import { ClassInfo } from "#types" */

/** The keys 1 to 9 choose classes. */
export const DIGIT_KEY_COUNT = 9;
const LEADING_NUMBER = /^[-+]?\d+(?:[.,]\d+)?(?![\p{L}\d.,])/u;
const WHOLE_TEXT_NUMBER = /^[-+]?\d+(?:[.,]\d*)?$/;
/** Words that turn a class's name into its opposite, in several languages. */
const NEGATIONS = new Set([
  ...["not", "no", "non", "never", "without", "unable", "cannot", "can't"],
  ...["nicht", "kein", "keine", "ohne"],
  ...["pas", "sans", "sin", "senza", "nao", "sem"],
  ...["niet", "geen"],
  ...["не", "нет", "без"],
]);

/** How well typed text matches a class. Lower is better. */
const RANK = {
  sameName: 0,
  sameSimplifiedName: 1,
  digitKey: 2,
  startOfName: 3,
  startsOfWordsInName: 4,
  startsOfWordsInDescription: 5,
  anywhere: 6,
};

/**
 * Return a version of `transform` that caches its result for each text.
 *
 * Every class's name is looked at after every key, and there may be hundreds.
 * @param {(text: string) => string} transform
 * @returns {(text: string) => string}
 */
function memoize(transform) {
  const cache = new Map();
  return (text) => {
    if (!cache.has(text)) cache.set(text, transform(text));
    return cache.get(text);
  };
}

/** Return text in lower case, with one form for the quotes, dashes and spaces of any keyboard. */
const normalizeText = memoize((text) =>
  text
    .replace(/[‘’ʼ´`]/g, "'")
    .replace(/[“”]/g, '"')
    .replace(/[‐‑–—−]/g, "-")
    .normalize("NFKC")
    .replace(/\s+/g, " ")
    .toLowerCase()
    .trim(),
);

/** Return normalised text without Latin accents, and with spaces for underscores and hyphens. */
const simplifyText = memoize((text) =>
  normalizeText(text)
    .normalize("NFD")
    .replace(/(?<=[a-z])\p{M}+/gu, "")
    .normalize("NFC")
    .replace(/(?:[\s_]|-(?!\d))+/g, " ") // A hyphen before a digit may be a minus sign, so stays.
    .trim(),
);

/**
 * Return the number that a name starts with, as in "4 stars", or null if it starts with none.
 * @param {string} name
 */
function parseLeadingNumber(name) {
  const match = LEADING_NUMBER.exec(normalizeText(name));
  return match ? Number(match[0].replace(",", ".")) : null;
}

/**
 * Return the number that is the whole of `text`, with a decimal point or comma, or else null.
 * @param {string} text
 */
export function parseNumber(text) {
  const normalized = normalizeText(text);
  return WHOLE_TEXT_NUMBER.test(normalized) ? Number(normalized.replace(",", ".")) : null;
}

/**
 * Tell whether more than half of the classes have names that start with a number.
 * @param {ClassInfo[]} classes
 */
export function isNumericScale(classes) {
  const numbered = classes.filter(({ name }) => parseLeadingNumber(name) !== null);
  return numbered.length > classes.length / 2;
}

/**
 * Return a map from each digit key to the name of the class that it chooses.
 * @param {ClassInfo[]} classes The classes, in the order in which they are listed.
 */
export function assignDigitKeys(classes) {
  const names = classes.map(({ name }) => name);
  return isNumericScale(classes) ? assignKeysByNumber(names) : assignKeysByPosition(names);
}

/**
 * Return a map from digit keys to the levels of a numeric scale, so that the key 4 means "4 stars".
 *
 * The map is empty if two levels share a number, or if some level is no single digit, such as 10
 * or 3.5. Then all levels are typed, so that the user need not learn which ones take Enter.
 * @param {string[]} names
 * @returns {Map<string, string>}
 */
function assignKeysByNumber(names) {
  const numbered = names.filter((name) => parseLeadingNumber(name) !== null);
  const nameByKey = new Map(numbered.map((name) => [String(parseLeadingNumber(name)), name]));
  const areSingleDigits = [...nameByKey.keys()].every((key) => key.length === 1);
  const areDistinct = nameByKey.size === numbered.length;
  return areSingleDigits && areDistinct ? nameByKey : new Map();
}

/**
 * Return a map from the keys 1 to 9 to the first nine names. A name that is a digit gets that key.
 * @param {string[]} names
 */
function assignKeysByPosition(names) {
  const digitNames = names.filter((name) => /^\d$/.test(name));
  /** @type {Map<string, string>} */
  const nameByKey = new Map();
  for (const [index, name] of names.slice(0, DIGIT_KEY_COUNT).entries()) {
    if (!digitNames.includes(name)) nameByKey.set(String(index + 1), name);
  }
  for (const name of digitNames) nameByKey.set(name, name);
  return nameByKey;
}

/**
 * Tell whether `character` is the start of the name of any class but `excludedName`.
 * @param {ClassInfo[]} classes
 * @param {string} character
 * @param {string} excludedName
 */
export function startsOtherName(classes, character, excludedName) {
  const prefix = normalizeText(character);
  return classes.some(
    ({ name }) => name !== excludedName && normalizeText(name).startsWith(prefix),
  );
}

/**
 * A class that typed text may mean.
 * @typedef {object} Match
 * @property {ClassInfo} classInfo
 * @property {boolean} isExact Whether the text is this very name.
 * @property {boolean} isStrong Whether Enter may take the class without the cursor being on it.
 */

/**
 * Typed text, in the forms in which it is compared with each class.
 * @typedef {object} SearchTerms
 * @property {string} normalized
 * @property {string} simplified
 * @property {string[]} words The words of the simplified text.
 * @property {number | null} number The text's value, if it is a number.
 * @property {string | undefined} keyedName The class whose digit key the text is, if any.
 */

/**
 * Return the classes that typed text may mean, the best match first.
 * @param {ClassInfo[]} classes
 * @param {string} text
 * @param {{ areLevels: boolean }} options Whether the classes are the levels of a rating.
 * @returns {Match[]}
 */
export function findMatches(classes, text, { areLevels }) {
  const normalized = normalizeText(text);
  // Text such as "-" has nothing left once it is simplified.
  const simplified = simplifyText(text) || normalized;
  const terms = {
    normalized,
    simplified,
    words: simplified.split(" "),
    number: parseNumber(text),
    keyedName: assignDigitKeys(classes).get(simplified),
  };
  const ranked = [];
  for (const classInfo of classes) {
    const rank = rankMatch(classInfo, terms, areLevels);
    if (rank !== null) ranked.push({ classInfo, rank });
  }
  ranked.sort((a, b) => a.rank - b.rank);
  return ranked.map(({ classInfo, rank }) => ({
    classInfo,
    isExact: rank === RANK.sameName,
    isStrong: rank < RANK.anywhere,
  }));
}

/**
 * Return how well typed text matches one class, as a value of `RANK`, or null if it does not.
 * @param {ClassInfo} classInfo
 * @param {SearchTerms} terms
 * @param {boolean} isLevel Whether the class is a level of a rating.
 */
function rankMatch(classInfo, { normalized, simplified, words, number, keyedName }, isLevel) {
  const name = simplifyText(classInfo.name);
  const nameAndDescription = `${name} ${simplifyText(classInfo.description)}`;
  const isSameNumber = number !== null && parseNumber(name) === number;
  if (normalizeText(classInfo.name) === normalized || isSameNumber) return RANK.sameName;
  if (name === simplified) return RANK.sameSimplifiedName;
  if (classInfo.name === keyedName) return RANK.digitKey;

  // "1" must not be taken for "10".
  const leadingNumber = parseLeadingNumber(name);
  const isOtherNumber = number !== null && leadingNumber !== null && leadingNumber !== number;
  if (!isOtherNumber && name.startsWith(simplified)) return RANK.startOfName;

  // Nor must "urgent" be taken for "not urgent", or the level "agree" for "strongly agree".
  const isOpposite = name.split(" ").some((word) => NEGATIONS.has(word) && !words.includes(word));
  if (!isLevel && !isOpposite && !isOtherNumber) {
    if (areWordStarts(words, name)) return RANK.startsOfWordsInName;
    if (areWordStarts(words, nameAndDescription)) return RANK.startsOfWordsInDescription;
  }
  return words.every((word) => nameAndDescription.includes(word)) ? RANK.anywhere : null;
}

/**
 * Tell whether each of `prefixes` starts some word of `text`, split at spaces or at punctuation.
 * @param {string[]} prefixes
 * @param {string} text
 */
function areWordStarts(prefixes, text) {
  const words = [...text.split(" "), ...text.split(/[^\p{L}\p{M}\d]+/u)];
  return prefixes.every((prefix) => words.some((word) => word.startsWith(prefix)));
}
