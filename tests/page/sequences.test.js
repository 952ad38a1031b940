// Seeded random sequences of keys, clicks and late replies. SEEDS=5000 tries more of them.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Desk, seeded, UNDO, World } from "./world.js";

const SEEDS = Number(process.env.SEEDS ?? 60);
const CLASSES = ["billing", "transfer", "pending transfer", "2fa problem", "#urgent", "other"];

/** Run a test for each seed, in a world whose replies are sometimes very late. */
function forEachSeed(name, optionsFor, check) {
  test(name, async () => {
    for (let seed = 0; seed < SEEDS; seed += 1) {
      const random = seeded(seed);
      const world = await World.create(optionsFor(random));
      const slowDown = () => (world.delay = () => 2 + random() ** 4 * 900);
      await check(world, random, slowDown).catch((error) => {
        throw new Error(`Seed ${seed} failed.`, { cause: error });
      });
    }
  });
}

const guessing = (row, { version }) => CLASSES[(row + version) % CLASSES.length];
const anyKind = (random) =>
  random.pick([
    { classes: CLASSES, guess: guessing },
    { classes: CLASSES, entry: "several", guess: (...given) => [guessing(...given)] },
    { classes: ["1", "2", "3", "4", "5"], order: "numbers", guess: () => "3" },
    { entry: "number" },
  ]);

/** Wait as a person does: until the screen has stood still for long enough to be read. */
async function untilRead(desk) {
  do await desk.world.wait(50);
  while (desk.state.steps.isBusy);
  const { screen } = desk.state.steps;
  await desk.world.wait(500);
  if (screen !== desk.state.steps.screen) await untilRead(desk);
}

forEachSeed(
  "a clumsy person ends up with exactly the labels that they meant",
  () => ({ classes: CLASSES, guess: guessing }),
  async (world, random, slowDown) => {
    const desk = await world.openLabel();
    slowDown();
    const meant = [{}];
    for (let turn = 0; turn < 25; turn += 1) {
      await untilRead(desk);
      const { row, picker } = desk;
      const { name, key, keyNeedsEnter } = random.pick(picker.options);
      const newName = `${1 + random.below(6)}${random.pick(["d print", "0% off"])} ${turn}`;
      const gap = 20 + random.below(270);
      const clumsily = async (act) => {
        for (let times = random.pick([1, 1, 2, 3]); times; times -= 1) {
          act();
          await world.wait(random.below(240));
        }
      };
      const mean = (value) => meant.push({ ...meant.at(-1), [row]: value });
      const ways = [
        () =>
          picker.card.guess && mean(picker.card.guess.value) && clumsily(() => desk.key("Enter")),
        () => mean(name) && clumsily(() => picker.click(`class ${name}`, world.clock.now())),
        () => key && !keyNeedsEnter && mean(name) && clumsily(() => desk.key(key)),
        async () => {
          const text = random.pick([name, newName]);
          await desk.type(text, gap);
          desk.key({ key: "Enter", keyCode: 229 });
          await untilRead(desk);
          assert.deepEqual([desk.row, picker.text], [row, text]);
          if (text === newName) desk.key("ArrowUp");
          mean(text);
          await clumsily(() => desk.key("Enter"));
        },
        () =>
          desk.state.canSkip && meant.push(meant.at(-1)) && clumsily(() => desk.key("ArrowRight")),
        () => desk.key("ArrowLeft"),
        () => meant.length > 1 && meant.pop() && desk.key(UNDO),
      ];
      await random.pick(ways)();
    }
    await untilRead(desk);
    assert.deepEqual(world.server.labels, meant.at(-1));
  },
);

forEachSeed(
  "whatever is pressed, only a row that could be read is saved, and Undo takes it all back",
  anyKind,
  async (world, random, slowDown) => {
    const desk = await world.openLabel();
    slowDown();
    const keys = [..."1234567.bt/? ", "Enter", "Enter", "Enter", "Escape", UNDO];
    keys.push("ArrowLeft", "ArrowRight", "ArrowDown");
    /** For each row, how long it had been on screen at most when a key was pressed. */
    const longestSeen = new Map();
    for (let turn = 0; turn < 120; turn += 1) {
      const { row, at } = desk.painted;
      longestSeen.set(row, Math.max(longestSeen.get(row) ?? 0, world.clock.now() - at));
      const { options } = desk.picker;
      if (options.length && random() < 0.15) desk.click(random.pick(options).name);
      else desk.key(random.pick(keys));
      await world.wait(random() ** 2 * 1200);
    }
    await untilRead(desk);
    const { log } = world.server;
    assert.ok(log.every(({ row }) => longestSeen.get(row) >= 250));
    assert.deepEqual(desk.state.card.value, world.server.entries.get(desk.row)?.value ?? null);

    for (let tries = 0; desk.state.history.undos.length && tries < 200; tries += 1) {
      await desk.type(["Escape", UNDO]);
      await untilRead(desk);
    }
    assert.ok([...world.server.entries.values()].every(({ action }) => action === "clear"));
  },
);

forEachSeed(
  "in Review, what is saved is what was shown, and no tick goes in silence",
  () => ({ classes: CLASSES, guess: guessing, rows: 130 }),
  async (world, random, slowDown) => {
    const { server, clock } = world;
    const review = await world.openReview();
    slowDown();
    /** The value that each row showed when it was ticked, and each value that was chosen. */
    const ticked = new Map();
    const chosen = new Set();
    let told = "";
    world.alerts.subscribe(() => (told += world.said));
    const actions = {
      tick() {
        const { row, value, guess } = random.pick(review.rows.slice(0, 8)) ?? {};
        if (review.saving.has(row) || !(value ?? guess)) return;
        review.tick([row], true, clock.now());
        if (review.ticks.has(row)) ticked.set(row, value ?? guess.value);
      },
      confirm() {
        for (const [row, value] of ticked) chosen.add(`${row} ${value}`);
        review.confirm(review.tickedOthers, clock.now());
      },
      async correct() {
        if (review.rows.length) review.correct(random.pick(review.rows).row, clock.now());
        if (!review.correction) return;
        const desk = new Desk(world, review.correction);
        await untilRead(desk);
        const name = random.pick(CLASSES);
        chosen.add(`${desk.row} ${name}`);
        desk.click(name);
        await untilRead(desk);
        desk.state.close();
      },
      turn: () => review.listing.turn(random.pick([1, -1])),
      filter: () => review.listing.setFilter({ source: random.pick(["", "predicted"]) }),
      refresh: () => review.listing.refresh(),
      elsewhere: () => server.labelElsewhere(random.below(12), random.pick(CLASSES)),
      learn: () => Object.assign(server, { version: server.version + 1, current: random() < 0.7 }),
    };
    for (let turn = 0; turn < 60; turn += 1) {
      await random.pick([actions.tick, actions.tick, ...Object.values(actions)])();
      await world.wait(random() ** 2 * 1500);
      for (const [row] of ticked) {
        if (review.ticks.has(row)) continue;
        const wasSaved = server.log.some((entry) => entry.row === row);
        assert.ok(wasSaved || new RegExp(`Rows? [^.]*\\b${row + 1}\\b`).test(told), `row ${row}`);
        ticked.delete(row);
      }
    }
    assert.ok(server.log.every(({ row, value }) => chosen.has(`${row} ${value}`)));
  },
);

forEachSeed(
  "paging shows every matching row once, whatever is confirmed on the way",
  () => ({ classes: CLASSES, guess: guessing, rows: 230 }),
  async (world, random, slowDown) => {
    const review = await world.openReview();
    review.listing.setFilter({ source: "predicted" });
    await world.wait();
    slowDown();
    const seen = [];
    for (let more = true; more;) {
      const rows = review.rows.map(({ row }) => row);
      seen.push(...rows);
      review.tick(
        rows.filter(() => random() < 0.7),
        true,
        world.clock.now(),
      );
      review.confirm(review.tickedOthers, world.clock.now());
      await world.wait(random.below(800));
      more = review.listing.hasNext;
      review.listing.turn(1);
      while (review.listing.isLoading) await world.wait(10);
    }
    assert.deepEqual(seen, [...Array(230).keys()]);
  },
);
