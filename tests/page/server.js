// A small stand-in for the page's server. The browser tests use the real one.

const PAGE_ROWS = 50;

/** The error that a route throws to answer with an HTTP error status. */
class HttpError extends Error {
  /** `conflicts` holds the present state of any rows that were changed elsewhere. */
  constructor(status, detail, conflicts = []) {
    super(detail);
    this.status = status;
    this.conflicts = conflicts;
  }
}

/** An in-memory labelling job that answers the page's routes. It offers the rows in order. */
export class FakeServer {
  /** Every change that was saved, in order. */
  log = [];
  /** The latest state of each row that has ever been changed. */
  entries = new Map();
  /** The suggestion for each row whose label looks wrong. */
  suspects = new Map();
  /** How many labels the model has been able to check. */
  judged = 0;
  /** Whether the model has caught up with the labels. */
  current = true;
  version = 0;
  goal = 0.9;
  tolerance = null;
  #serial = 0;

  /** `classes` are names. `predict(row, server)` gives a row's predicted value, or null. */
  constructor({
    classes = [],
    entry = "one",
    order = "none",
    rowCount = 200,
    hasImages = false,
    predict = () => null,
  }) {
    this.classes = classes.map((name) => ({ name, description: "", count: 0 }));
    this.entry = entry;
    this.order = order;
    this.rowCount = rowCount;
    this.hasImages = hasImages;
    this.predict = predict;
  }

  /** Return the label of each labelled row, as in `{ 0: "billing" }`. */
  get labels() {
    const labelled = [...this.entries.values()].filter(({ value }) => value !== null);
    return Object.fromEntries(labelled.map(({ row, value }) => [row, value]));
  }

  /** Return the names of the classes, in order. */
  get classNames() {
    return this.classes.map(({ name }) => name);
  }

  /** Label a row as another tab would, so that this tab's stamp for it is out of date. */
  labelElsewhere(row, value) {
    this.version += 1;
    this.entries.set(row, { row, stamp: this.version, action: "label", value, picked: "to learn" });
  }

  /** Carry out a request, and return the HTTP `status` and the JSON `reply` for it. */
  handle(url, body) {
    try {
      return { status: 200, reply: structuredClone(this.#route(url, body)) };
    } catch (error) {
      if (!(error instanceof HttpError)) throw error;
      return { status: error.status, reply: { detail: error.message, changed: error.conflicts } };
    }
  }

  /** Build the job's status, with a higher serial number than any earlier one. */
  buildStatus() {
    this.#serial += 1;
    const hasRowsLeft = this.#buildNextCard().state === "row";
    return {
      serial: this.#serial,
      version: this.version,
      task: this.entry,
      entry: this.entry,
      order: this.order,
      classes: structuredClone(this.classes),
      fixedClasses: false,
      hasImages: this.hasImages,
      current: this.current,
      goal: this.goal,
      tolerance: this.tolerance,
      standing: { stage: hasRowsLeft ? "teaching" : "finished" },
      problem: "",
      warnings: [],
    };
  }

  /** Run the route that `url` names, and return its reply. */
  #route(url, body) {
    const { pathname, searchParams } = new URL(url, "http://page.test/");
    const [route, row, subroute] = pathname.slice("/api/".length).split("/");
    switch (route) {
      case "status":
        return this.buildStatus();
      case "next":
        return this.#buildNextCard();
      case "rows":
        if (subroute === "why") {
          return { reasons: [{ name: `row ${row}`, weight: 1 }], examples: [] };
        }
        return this.#buildCard(Number(row), searchParams.get("picked"));
      case "labels":
        return this.#saveLabels(body);
      case "classes":
        return this.#changeClass(body);
      case "review":
        return this.#buildReviewPage(body);
      case "goal":
      case "tolerance":
        Object.assign(this, body);
        return this.buildStatus();
      default:
        throw new Error(`The fake server has no route for ${url}.`);
    }
  }

  /** Return what was last done to a row, or a blank entry if nothing has been. */
  #getEntry(row) {
    return this.entries.get(row) ?? { row, stamp: 0, action: "clear", value: null, picked: null };
  }

  /** Return a row's entry, with its prediction if it has no label. */
  #buildRow(row) {
    const entry = this.#getEntry(row);
    const value = entry.value === null ? this.predict(row, this) : null;
    return { ...entry, guess: value === null ? null : { value, chances: [] } };
  }

  /** Build the card that offers a row. `picked` is used unless the row has a reason of its own. */
  #buildCard(row, picked) {
    const fields = this.#buildRow(row);
    return { ...fields, state: "row", picked: fields.picked ?? picked };
  }

  /** List the index of every row in the file. */
  #listAllRows() {
    return Array.from({ length: this.rowCount }, (_, row) => row);
  }

  /** Build the card for the first row with no label or skip, or say that none is left. */
  #buildNextCard() {
    const nextRow = this.#listAllRows().find((row) => this.#getEntry(row).action === "clear");
    return nextRow === undefined ? { state: "finished" } : this.#buildCard(nextRow, "to learn");
  }

  /** Return a label as it is stored, or throw if it is no number or names an unknown class. */
  #parseValue(value) {
    if (this.entry === "number") {
      if (Number.isNaN(Number(value))) throw new HttpError(422, `'${value}' is not a number.`);
      return Number(value);
    }
    const unknownName = [value].flat().find((name) => !this.classNames.includes(name));
    if (unknownName) throw new HttpError(422, `There is no class '${unknownName}'.`);
    return Array.isArray(value) ? [...value].sort() : value;
  }

  /** Save all the changes and return the reply, or throw if any has an old stamp or a bad value. */
  #saveLabels({ changes, next }) {
    const staleChanges = changes.filter(({ row, stamp }) => stamp !== this.#getEntry(row).stamp);
    const conflicts = staleChanges.map(({ row }) => this.#getEntry(row));
    if (conflicts.length > 0) throw new HttpError(409, "Changed elsewhere.", conflicts);
    const stamp = this.version + 1;
    const saved = changes.map(({ row, action, value, picked = null }) => {
      const hasValue = action === "label" || action === "check";
      return { row, stamp, action, picked, value: hasValue ? this.#parseValue(value) : null };
    });
    this.version = stamp;
    for (const entry of saved) this.entries.set(entry.row, entry);
    this.log.push(...saved);
    return { saved, card: next ? this.#buildNextCard() : null, status: this.buildStatus() };
  }

  /** Add, move or remove a class and return the reply, or throw if a class to add exists. */
  #changeClass({ action, name, after }) {
    if (action === "add" && this.classNames.includes(name)) throw new HttpError(422, "It exists.");
    this.classes = this.classes.filter((classInfo) => classInfo.name !== name);
    const index = after == null ? this.classes.length : this.classNames.indexOf(after) + 1;
    if (action !== "remove") this.classes.splice(index, 0, { name, description: "", count: 0 });
    if (this.order === "numbers") this.classes.sort((a, b) => Number(a.name) - Number(b.name));
    this.version += 1;
    return { added: name, status: this.buildStatus() };
  }

  /** Build a row as Review lists it: with its prediction, and any suggestion for its label. */
  #buildListedRow(row) {
    return { ...this.#buildRow(row), suggestion: this.suspects.get(row) ?? null };
  }

  /** Tell whether a row passes Review's filters for its source and its class. */
  #matchesFilter(row, { source, label }) {
    const { value, guess, suggestion } = this.#buildListedRow(row);
    const matchesSource = { "": true, predicted: value === null, suspect: suggestion !== null };
    return matchesSource[source] && (!label || label === (value ?? guess?.value));
  }

  /** Build a page of Review: the rows that `search` names, or else its first unseen matches. */
  #buildReviewPage(search) {
    const unseenRows = this.#listAllRows().filter(
      (row) => this.#matchesFilter(row, search) && !search.seen.includes(row),
    );
    const pageRows = search.rows ?? unseenRows.slice(0, PAGE_ROWS);
    return {
      rows: pageRows.map((row) => this.#buildListedRow(row)),
      remaining: unseenRows.filter((row) => !pageRows.includes(row)).length,
      version: this.version,
      current: this.current,
      judged: this.judged,
      suspects: this.suspects.size,
    };
  }
}
