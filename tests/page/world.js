// The page's state with a clock, a network and a keyboard that the tests control.

import { Alerts } from "../../src/nearshot/web/static/state/alerts.js";
import { Api } from "../../src/nearshot/web/static/state/api.js";
import { AnswerHistory } from "../../src/nearshot/web/static/state/history.js";
import { Job } from "../../src/nearshot/web/static/state/job.js";
import { parseKeyEvent } from "../../src/nearshot/web/static/state/keys.js";
import { LabelState } from "../../src/nearshot/web/static/state/label.js";
import { ReviewState } from "../../src/nearshot/web/static/state/review.js";
import { FakeServer } from "./server.js";

const FRAME_MS = 16;
/** Long enough for a reply to arrive, be painted, and be read. */
const PAUSE_MS = 700;
/** The fields of the key event for Ctrl+Z. */
export const UNDO = { key: "z", code: "KeyZ", ctrlKey: true };

// The constants of the MINSTD Lehmer generator, and Knuth's hash for spreading small seeds.
const MODULUS = 2147483647;
const MULTIPLIER = 48271;
const SEED_HASH = 2654435761;

/** A seeded source of random numbers. */
export class Random {
  #state;

  constructor(seed) {
    this.#state = 1 + ((seed * SEED_HASH) % (MODULUS - 1));
  }

  /** Draw a number between 0 and 1. */
  uniform() {
    this.#state = (this.#state * MULTIPLIER) % MODULUS;
    return this.#state / MODULUS;
  }

  /** Draw a whole number from 0 up to `limit`, which is excluded. */
  below(limit) {
    return Math.floor(this.uniform() * limit);
  }

  /** Draw one of `items`, each with the same probability. */
  pick(items) {
    return items[this.below(items.length)];
  }
}

/** A clock whose time passes only when a test advances it. */
class FakeClock {
  #time = 0;
  #timers = new Set();

  /** Return the milliseconds by which the clock has been advanced so far. */
  now() {
    return this.#time;
  }

  /** Call `callback` once the clock has advanced by `delay`. Return a function to cancel it. */
  after(delay, callback) {
    const timer = { dueAt: this.#time + delay, callback };
    this.#timers.add(timer);
    return () => this.#timers.delete(timer);
  }

  /** Move the time on by `duration`, firing timers in order and letting promises settle between. */
  async advance(duration) {
    const end = this.#time + duration;
    while (true) {
      await new Promise(setImmediate);
      const [timer] = [...this.#timers].sort((a, b) => a.dueAt - b.dueAt);
      if (!timer || timer.dueAt > end) break;
      this.#timers.delete(timer);
      this.#time = timer.dueAt;
      timer.callback();
    }
    this.#time = end;
  }
}

/** One browser tab's job, connected to a fake server by a network that can be slow or down. */
export class World {
  clock = new FakeClock();
  alerts = new Alerts();
  /**
   * Return the milliseconds that a message takes on its way. Infinity loses it.
   *
   * Tests replace this. It is called with the URL, and with "request" or "reply".
   */
  latency = () => 15;
  isServerDown = false;
  #storedText = null;

  /** Create a world whose job has connected to a `FakeServer` with the given options. */
  static async create(serverOptions) {
    const world = new World();
    world.server = new FakeServer(serverOptions);
    const api = new Api((url, options) => world.#fetch(url, options), world.clock, world.alerts);
    const connecting = Job.connect(api, world.clock, world.alerts);
    await world.wait(100);
    world.job = await connecting;
    return world;
  }

  /** Return all the messages above the views, joined by spaces. */
  get alertText() {
    return [...this.alerts.messages.values()].map(({ text }) => text).join(" ");
  }

  /** Let `duration` milliseconds pass: by default, enough for a reply to arrive and be read. */
  wait(duration = PAUSE_MS) {
    return this.clock.advance(duration);
  }

  /** Load the page at its Label view, and return its `PickerDriver`. A second call is a reload. */
  async openLabel(signal = new AbortController().signal) {
    const storage = {
      read: () => this.#storedText,
      write: (text) => {
        this.#storedText = text;
      },
    };
    const state = new LabelState(this.job, new AnswerHistory(storage));
    const driver = new PickerDriver(this, state);
    state.activate(signal);
    await this.wait();
    return driver;
  }

  /** Open the Review view, and return its state once the first page has loaded. */
  async openReview() {
    const state = new ReviewState(this.job);
    state.listing.activate(new AbortController().signal);
    await this.wait();
    return state;
  }

  /** Carry a request to the fake server and its reply back, as `fetch` would, with latency. */
  #fetch(url, { body, signal }) {
    return new Promise((resolve, reject) => {
      signal.addEventListener("abort", () => reject(new Error("aborted")));
      this.clock.after(this.latency(url, "request"), () => {
        if (this.isServerDown) {
          reject(new Error("refused"));
          return;
        }
        const { status, reply } = this.server.handle(url, body ? JSON.parse(body) : undefined);
        const response = { status, ok: status === 200, json: async () => reply };
        this.clock.after(this.latency(url, "reply"), () => resolve(response));
      });
    });
  }
}

/** A stand-in for the picker's view and the browser. It paints, moves the focus, and types. */
export class PickerDriver {
  /** Whether the text box has the focus. */
  isInBox = false;
  /** The row that was painted last, and when it first appeared. */
  painted = { row: null, time: 0 };
  #isTextSelected = false;
  #reportedScreenVersion = null;

  /** `state` is the picker's owner: a `LabelState` or a `Correction`. */
  constructor(world, state) {
    this.world = world;
    this.state = state;
    this.picker = state.picker;
    this.form = state.form;
    state.subscribe(() => this.#draw());
    this.#draw();
  }

  /** Return the index of the row that is being answered, or undefined if there is none. */
  get row() {
    return this.form.card?.row;
  }

  /** Return the options that are listed under the text box. */
  get options() {
    return this.form.buildMenu().options;
  }

  /** Return the text of each option that is listed under the text box. */
  get optionNames() {
    return this.options.map(({ name }) => name);
  }

  /** Press one key, given by its name or its event's fields. If it is not used, it may type. */
  press(key) {
    const fields = typeof key === "string" ? { key } : key;
    const code = /^\d$/.test(fields.key) ? `Digit${fields.key}` : "";
    const time = this.world.clock.now();
    const press = parseKeyEvent({ code, timeStamp: time, repeat: false, ...fields });
    if (!press) return;
    const wasUsed = this.state.handleKey(press, this.isInBox);
    if (wasUsed || press.name !== "character" || !this.isInBox) return;
    const keptText = this.#isTextSelected ? "" : this.form.text;
    this.#isTextSelected = false;
    this.picker.handleInput(keptText + press.character, time);
  }

  /** Press each of `keys`, and wait `gap` milliseconds after each. In a string, "\n" is Enter. */
  async type(keys, gap = 80) {
    for (const key of keys) {
      this.press(key === "\n" ? "Enter" : key);
      await this.world.wait(gap);
    }
  }

  /** Press keys as `type` does, and then pause until the result could have been read. */
  async answer(keys, gap) {
    await this.type(keys, gap);
    await this.world.wait();
  }

  /** Click the listed option whose text is `name`. */
  click(name) {
    const { id } = this.options.find((option) => option.name === name);
    this.picker.handleOptionClick(id, this.world.clock.now());
  }

  /** Move the focus as the form asks and, a frame later, report the screen as painted. */
  #draw() {
    const { form, state, world } = this;
    if (form.focusRequest) {
      this.isInBox = form.focusRequest !== "row";
      this.#isTextSelected = form.focusRequest === "selection";
      form.focusRequest = null;
    }
    const { screenVersion, isBusy } = state.steps;
    const isNewScreen = !isBusy && screenVersion !== this.#reportedScreenVersion;
    if (isNewScreen) this.#reportedScreenVersion = screenVersion;
    world.clock.after(FRAME_MS, () => {
      const time = world.clock.now();
      if (this.row !== this.painted.row) this.painted = { row: this.row, time };
      if (isNewScreen) state.steps.markPainted(screenVersion, time);
    });
  }
}
