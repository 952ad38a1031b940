// The page's state with a clock, a network and a keyboard that the tests control.

import { Alerts } from "../../src/nearshot/web/static/state/alerts.js";
import { Api } from "../../src/nearshot/web/static/state/api.js";
import { History } from "../../src/nearshot/web/static/state/history.js";
import { Job } from "../../src/nearshot/web/static/state/job.js";
import { readPress } from "../../src/nearshot/web/static/state/keys.js";
import { LabelState } from "../../src/nearshot/web/static/state/label.js";
import { ReviewState } from "../../src/nearshot/web/static/state/review.js";
import { Server } from "./server.js";

const FRAME_MS = 16;
/** Long enough for an answer to arrive, be painted, and be read. */
export const PAUSE_MS = 700;

/** Return seeded random numbers from 0 to 1, with helpers. It is a Lehmer generator. */
export function seeded(seed) {
  let state = 1 + ((seed * 2654435761) % 2147483646);
  const random = () => (state = (state * 48271) % 2147483647) / 2147483647;
  random.below = (n) => Math.floor(random() * n);
  random.pick = (list) => list[random.below(list.length)];
  return random;
}

class Clock {
  #time = 0;
  #timers = new Set();

  now = () => this.#time;

  after(delay, work) {
    const timer = { at: this.#time + delay, work };
    this.#timers.add(timer);
    return () => this.#timers.delete(timer);
  }

  async advance(delay) {
    const end = this.#time + delay;
    for (;;) {
      await new Promise(setImmediate);
      const [next] = [...this.#timers].sort((a, b) => a.at - b.at);
      if (!next || next.at > end) break;
      this.#timers.delete(next);
      this.#time = next.at;
      next.work();
    }
    this.#time = end;
  }
}

export class World {
  clock = new Clock();
  alerts = new Alerts();
  /** The time that a request, or a reply, takes on its way. Infinity loses it. */
  delay = () => 15;
  isDown = false;
  #stored = null;

  static async create(options) {
    const world = new World();
    world.server = new Server(options);
    const opening = Job.open(
      new Api(world.#fetch, world.clock, world.alerts),
      world.clock,
      world.alerts,
    );
    await world.wait(100);
    world.job = await opening;
    return world;
  }

  /** All the messages above the views. */
  get said() {
    return [...this.alerts.messages.values()].map(({ text }) => text).join(" ");
  }

  wait(delay = PAUSE_MS) {
    return this.clock.advance(delay);
  }

  /** Load the page at its Label view. Doing so again is a reload. */
  async openLabel(signal = new AbortController().signal) {
    const storage = { read: () => this.#stored, write: (text) => (this.#stored = text) };
    const state = new LabelState(this.job, new History(storage));
    const desk = new Desk(this, state);
    state.open(signal);
    await this.wait();
    return desk;
  }

  async openReview() {
    const state = new ReviewState(this.job);
    state.listing.open(new AbortController().signal);
    await this.wait();
    return state;
  }

  #fetch = (address, { body, signal }) =>
    new Promise((resolve, reject) => {
      signal.addEventListener("abort", () => reject(new Error("aborted")));
      this.clock.after(this.delay(address, "request"), () => {
        if (this.isDown) return reject(new Error("refused"));
        const [status, reply] = this.server.answer(address, body && JSON.parse(body));
        const response = { status, ok: status === 200, json: async () => reply };
        return this.clock.after(this.delay(address, "reply"), () => resolve(response));
      });
    });
}

/** What the picker's view and the browser do: painting, the focus, and typing into the box. */
export class Desk {
  isInBox = false;
  /** The row on screen, and since when. */
  painted = { row: null, at: 0 };
  #isSelected = false;

  constructor(world, state) {
    Object.assign(this, { world, state, picker: state.picker });
    state.subscribe(() => this.#draw());
    this.#draw();
  }

  get row() {
    return this.picker.card?.row;
  }

  get listed() {
    return this.picker.options.map(({ name }) => name);
  }

  /** Press one key, given by its name or by the fields of its event. */
  key(key) {
    const fields = typeof key === "string" ? { key } : key;
    const code = /^\d$/.test(fields.key) ? `Digit${fields.key}` : "";
    const at = this.world.clock.now();
    const press = readPress({ code, timeStamp: at, repeat: false, ...fields });
    if (!press || this.state.press(press, this.isInBox)) return;
    if (press.name !== "character" || !this.isInBox) return;
    const before = this.#isSelected ? "" : this.picker.text;
    this.#isSelected = false;
    this.picker.type(before + press.character, at);
  }

  /** Press keys with a gap after each. In a string, "\n" is Enter. */
  async type(keys, gap = 80) {
    for (const key of keys) {
      this.key(key === "\n" ? "Enter" : key);
      await this.world.wait(gap);
    }
  }

  /** Press keys as `type` does, and then pause until the result has been read. */
  async answer(keys, gap) {
    await this.type(keys, gap);
    await this.world.wait();
  }

  click(name) {
    const { id } = this.picker.options.find((option) => option.name === name);
    this.picker.click(id, this.world.clock.now());
  }

  #draw() {
    const { picker, state, world } = this;
    if (picker.focus) {
      this.isInBox = picker.focus !== "row";
      this.#isSelected = picker.focus === "selection";
      picker.focus = null;
    }
    const { screen, isBusy } = state.steps;
    const isNew = !isBusy && screen !== this.screen;
    if (isNew) this.screen = screen;
    world.clock.after(FRAME_MS, () => {
      if (this.row !== this.painted.row) this.painted = { row: this.row, at: world.clock.now() };
      if (isNew) state.steps.markShown(screen, world.clock.now());
    });
  }
}

export const UNDO = { key: "z", code: "KeyZ", ctrlKey: true };
