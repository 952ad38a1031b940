// A small stand-in for the page's server. The browser tests use the real one.

const PAGE_ROWS = 50;

class Refusal extends Error {
  constructor(status, detail, changed = []) {
    super(detail);
    Object.assign(this, { status, changed });
  }
}

export class Server {
  /** Every change that was saved, in order. */
  log = [];
  entries = new Map();
  /** The suggestion for each label that looks wrong. */
  suspects = new Map();
  judged = 0;
  current = true;
  version = 0;
  goal = 0.9;
  tolerance = null;
  #serial = 0;

  /** `guess` gives a row's guess. It may depend on the labels so far. */
  constructor({ classes = [], entry = "one", order = "none", rows = 200, guess = () => null }) {
    this.classes = classes.map((one) => ({ description: "", count: 0, ...named(one) }));
    Object.assign(this, { entry, order, rows, guess });
  }

  /** The rows' labels, as in `{ 0: "billing" }`. */
  get labels() {
    const labelled = [...this.entries.values()].filter(({ value }) => value !== null);
    return Object.fromEntries(labelled.map(({ row, value }) => [row, value]));
  }

  get names() {
    return this.classes.map(({ name }) => name);
  }

  /** Label a row as another tab would. */
  labelElsewhere(row, value) {
    this.version += 1;
    this.entries.set(row, { row, stamp: this.version, action: "label", value, picked: "to learn" });
  }

  /** Return the HTTP status and the body that answer a request. */
  answer(address, body) {
    const { pathname, searchParams } = new URL(address, "http://page.test/");
    const [, , route, row, why] = pathname.split("/");
    const routes = {
      status: () => this.status(),
      next: () => this.#next(),
      rows: () =>
        why
          ? { reasons: [{ name: `row ${row}`, weight: 1 }], examples: [] }
          : this.#card(Number(row), searchParams.get("picked")),
      labels: () => this.#save(body),
      classes: () => this.#changeClass(body),
      review: () => this.#review(body),
      goal: () => Object.assign(this, body).status(),
      tolerance: () => Object.assign(this, body).status(),
    };
    try {
      return [200, structuredClone(routes[route]())];
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return [error.status, { detail: error.message, changed: error.changed }];
    }
  }

  status() {
    this.#serial += 1;
    const { version, entry, order, current, goal, tolerance } = this;
    const settings = { task: entry, entry, order, goal, tolerance, fixedClasses: false };
    const classes = structuredClone(this.classes);
    const standing = { stage: this.#next().state === "row" ? "teaching" : "finished" };
    return { ...settings, standing, serial: this.#serial, version, current, classes, warnings: [] };
  }

  #entry(row) {
    return this.entries.get(row) ?? { row, stamp: 0, action: "clear", value: null, picked: null };
  }

  #row(row) {
    const entry = this.#entry(row);
    const value = entry.value === null ? this.guess(row, this) : null;
    return { ...entry, guess: value === null ? null : { value, chances: [] } };
  }

  #card(row, picked) {
    const own = this.#row(row);
    return { ...own, state: "row", picked: own.picked ?? picked };
  }

  #all() {
    return Array.from({ length: this.rows }, (_, row) => row);
  }

  #next() {
    const row = this.#all().find((one) => this.#entry(one).action === "clear");
    return row === undefined ? { state: "finished" } : this.#card(row, "to learn");
  }

  #checked(value) {
    if (this.entry === "number") {
      if (Number.isNaN(Number(value))) throw new Refusal(422, `'${value}' is not a number.`);
      return Number(value);
    }
    const unknown = [value].flat().find((name) => !this.names.includes(name));
    if (unknown) throw new Refusal(422, `There is no class '${unknown}'.`);
    return Array.isArray(value) ? [...value].sort() : value;
  }

  #save({ changes, next }) {
    const stale = changes.filter(({ row, stamp }) => stamp !== this.#entry(row).stamp);
    const changed = stale.map(({ row }) => this.#entry(row));
    if (changed.length) throw new Refusal(409, "Changed elsewhere.", changed);
    const saved = changes.map(({ row, action, value, picked = null }) => {
      const hasValue = action === "label" || action === "check";
      const stamp = this.version + 1;
      return { row, stamp, action, picked, value: hasValue ? this.#checked(value) : null };
    });
    this.version += 1;
    for (const entry of saved) this.entries.set(entry.row, entry);
    this.log.push(...saved);
    return { saved, card: next ? this.#next() : null, status: this.status() };
  }

  #changeClass({ action, name, after }) {
    if (action === "add" && this.names.includes(name)) throw new Refusal(422, "It exists.");
    this.classes = this.classes.filter((one) => one.name !== name);
    const place = after == null ? this.classes.length : this.names.indexOf(after) + 1;
    if (action !== "remove") this.classes.splice(place, 0, { name, description: "", count: 0 });
    if (this.order === "numbers") this.classes.sort((a, b) => a.name - b.name);
    this.version += 1;
    return { added: name, status: this.status() };
  }

  #review({ source, label, seen, rows }) {
    const listed = (row) => ({ ...this.#row(row), suggestion: this.suspects.get(row) ?? null });
    const isWanted = (row) => {
      const { value, guess, suggestion } = listed(row);
      const sources = { "": true, predicted: value === null, suspect: suggestion !== null };
      return sources[source] && (!label || label === (value ?? guess?.value));
    };
    const unseen = this.#all().filter((row) => isWanted(row) && !seen.includes(row));
    const page = rows ?? unseen.slice(0, PAGE_ROWS);
    const remaining = unseen.filter((row) => !page.includes(row)).length;
    const { version, current, judged } = this;
    const suspects = this.suspects.size;
    return { rows: page.map(listed), remaining, version, current, judged, suspects };
  }
}

const named = (one) => (typeof one === "string" ? { name: one } : one);
