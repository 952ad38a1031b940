// Tests with seeded random sequences of keys, clicks and late replies. SEEDS=5000 tries more.

import assert from "node:assert/strict";
import { test } from "node:test";

import { PickerDriver, Random, UNDO, World } from "./world.js";

const SEED_COUNT = Number(process.env.SEEDS ?? 60);
const CLASSES = ["billing", "transfer", "pending transfer", "2fa problem", "#urgent", "other"];

/**
 * Register a test that calls `check(world, random)` for each seed, and names the seed that fails.
 *
 * `chooseServerOptions(random)` gives the options of each world's server.
 */
function testEachSeed(name, chooseServerOptions, check) {
  test(name, async () => {
    for (let seed = 0; seed < SEED_COUNT; seed += 1) {
      const random = new Random(seed);
      const world = await World.create(chooseServerOptions(random));
      await check(world, random).catch((error) => {
        throw new Error(`Seed ${seed} failed.`, { cause: error });
      });
    }
  });
}

/** Give the world's messages random latencies, which are mostly short but sometimes very long. */
function randomizeLatency(world, random) {
  world.latency = () => 2 + random.uniform() ** 4 * 900;
}

/** Predict a class for a row that changes whenever anything is saved on the server. */
function predictChangingClass(row, server) {
  return CLASSES[(row + server.version) % CLASSES.length];
}

/** Pick the server options for one of the four tasks: one class, several, a rating or a number. */
function pickAnyTask(random) {
  return random.pick([
    { classes: CLASSES, predict: predictChangingClass },
    {
      classes: CLASSES,
      entry: "several",
      predict: (row, server) => [predictChangingClass(row, server)],
    },
    { classes: ["1", "2", "3", "4", "5"], order: "numbers", predict: () => "3" },
    { entry: "number" },
  ]);
}

/** Wait as a person does: until the screen has stood still for long enough to be read. */
async function waitUntilRead(driver) {
  const { steps } = driver.state;
  do {
    await driver.world.wait(50);
  } while (steps.isBusy);
  const { screenVersion } = steps;
  await driver.world.wait(500);
  if (screenVersion !== steps.screenVersion) await waitUntilRead(driver);
}

testEachSeed(
  "a clumsy person ends up with exactly the labels that they meant",
  () => ({ classes: CLASSES, predict: predictChangingClass }),
  async (world, random) => {
    const driver = await world.openLabel();
    randomizeLatency(world, random);
    /** All the labels that were meant, after each answer that has not been undone. */
    const intentions = [{}];

    /** Record that the person means to give `value` to the row on screen. */
    function intend(value) {
      intentions.push({ ...intentions.at(-1), [driver.row]: value });
    }

    /** Call `act` once or, as a bouncing finger would, two or three times in quick succession. */
    async function actClumsily(act) {
      const repeats = random.pick([1, 1, 2, 3]);
      for (let repeat = 0; repeat < repeats; repeat += 1) {
        act();
        await world.wait(random.below(240));
      }
    }

    for (let turn = 0; turn < 25; turn += 1) {
      await waitUntilRead(driver);
      const { row, form, picker } = driver;
      const { name, key, keyNeedsEnter } = random.pick(driver.options);
      const newName = `${1 + random.below(6)}${random.pick(["d print", "0% off"])} ${turn}`;
      const gap = 20 + random.below(270);
      const actions = {
        /** Press Enter for the prediction, if there is one. */
        async takePrediction() {
          if (!form.card.guess) return;
          intend(form.card.guess.value);
          await actClumsily(() => driver.press("Enter"));
        },
        /** Click the class that was picked for this turn. */
        async clickClass() {
          intend(name);
          await actClumsily(() => picker.handleOptionClick(`class ${name}`, world.clock.now()));
        },
        /** Press the picked class's digit, if that chooses it by itself. */
        async pressDigit() {
          if (!key || keyNeedsEnter) return;
          intend(name);
          await actClumsily(() => driver.press(key));
        },
        /** Type an old name or a new one, confirm it to the input method, and then save it. */
        async typeName() {
          const text = random.pick([name, newName]);
          await driver.type(text, gap);
          driver.press({ key: "Enter", keyCode: 229 });
          await waitUntilRead(driver);
          assert.deepEqual([driver.row, form.text], [row, text]);
          if (text === newName) driver.press("ArrowUp");
          intend(text);
          await actClumsily(() => driver.press("Enter"));
        },
        /** Skip the row, if it is a new one. */
        async skip() {
          if (!driver.state.canSkip) return;
          intentions.push(intentions.at(-1));
          await actClumsily(() => driver.press("ArrowRight"));
        },
        /** Go back to the previous row. */
        goBack() {
          driver.press("ArrowLeft");
        },
        /** Undo the last answer, if there is one. */
        undo() {
          if (intentions.length === 1) return;
          intentions.pop();
          driver.press(UNDO);
        },
      };
      const action = random.pick(Object.values(actions));
      await action();
    }
    await waitUntilRead(driver);
    assert.deepEqual(world.server.labels, intentions.at(-1));
  },
);

testEachSeed(
  "whatever is pressed, only a row that could be read is saved, and Undo takes it all back",
  pickAnyTask,
  async (world, random) => {
    const { server, clock } = world;
    const driver = await world.openLabel();
    randomizeLatency(world, random);
    const keys = [..."1234567.bt/? ", "Enter", "Enter", "Enter", "Escape", UNDO];
    keys.push("ArrowLeft", "ArrowRight", "ArrowDown");
    /** For each row, the longest that it had been on screen when a key was pressed. */
    const longestSeen = new Map();
    for (let turn = 0; turn < 120; turn += 1) {
      const { row, time } = driver.painted;
      longestSeen.set(row, Math.max(longestSeen.get(row) ?? 0, clock.now() - time));
      const { options } = driver;
      if (options.length > 0 && random.uniform() < 0.15) driver.click(random.pick(options).name);
      else driver.press(random.pick(keys));
      await world.wait(random.uniform() ** 2 * 1200);
    }
    await waitUntilRead(driver);
    assert.ok(server.log.every(({ row }) => longestSeen.get(row) >= 250));
    assert.deepEqual(driver.state.card.value, server.entries.get(driver.row)?.value ?? null);

    for (let tries = 0; driver.state.history.undos.length > 0 && tries < 200; tries += 1) {
      await driver.type(["Escape", UNDO]);
      await waitUntilRead(driver);
    }
    assert.ok([...server.entries.values()].every(({ action }) => action === "clear"));
  },
);

testEachSeed(
  "in Review, what is saved is what was shown, and no tick goes in silence",
  () => ({ classes: CLASSES, predict: predictChangingClass, rowCount: 130 }),
  async (world, random) => {
    const { server, clock } = world;
    const review = await world.openReview();
    randomizeLatency(world, random);
    /** The value that each row showed when it was ticked. */
    const tickedValues = new Map();
    /** Each row and value that the person asked to save, as in "3 billing". */
    const chosen = new Set();
    let allAlertText = "";
    world.alerts.subscribe(() => {
      allAlertText += world.alertText;
    });
    const actions = {
      /** Tick one of the page's first rows, if it can be ticked. */
      tick() {
        const { row, value, guess } = random.pick(review.rows.slice(0, 8)) ?? {};
        if (review.rowsBeingSaved.has(row) || !(value ?? guess)) return;
        review.setTicked([row], true, clock.now());
        if (review.ticks.has(row)) tickedValues.set(row, value ?? guess.value);
      },
      /** Confirm the ticked rows. */
      confirm() {
        for (const [row, value] of tickedValues) chosen.add(`${row} ${value}`);
        review.confirm(review.tickedNonSuspects, clock.now());
      },
      /** Open a random row in the dialog, click a random class, and close the dialog. */
      async correct() {
        if (review.rows.length > 0) {
          review.openCorrection(random.pick(review.rows).row, clock.now());
        }
        if (!review.correction) return;
        const driver = new PickerDriver(world, review.correction);
        await waitUntilRead(driver);
        const name = random.pick(CLASSES);
        chosen.add(`${driver.row} ${name}`);
        driver.click(name);
        await waitUntilRead(driver);
        driver.state.close();
      },
      turnPage: () => review.listing.turnPage(random.pick([1, -1])),
      filter: () => review.listing.setFilter({ source: random.pick(["", "predicted"]) }),
      refresh: () => review.listing.refresh(),
      labelElsewhere: () => server.labelElsewhere(random.below(12), random.pick(CLASSES)),
      /** Change the server's predictions, and sometimes leave its model behind the labels. */
      retrain() {
        server.version += 1;
        server.current = random.uniform() < 0.7;
      },
    };
    for (let turn = 0; turn < 60; turn += 1) {
      const action = random.pick([actions.tick, actions.tick, ...Object.values(actions)]);
      await action();
      await world.wait(random.uniform() ** 2 * 1500);
      for (const row of tickedValues.keys()) {
        if (review.ticks.has(row)) continue;
        const wasSaved = server.log.some((entry) => entry.row === row);
        const wasMentioned = new RegExp(`Rows? [^.]*\\b${row + 1}\\b`).test(allAlertText);
        assert.ok(wasSaved || wasMentioned, `row ${row}`);
        tickedValues.delete(row);
      }
    }
    assert.ok(server.log.every(({ row, value }) => chosen.has(`${row} ${value}`)));
  },
);

testEachSeed(
  "paging shows every matching row once, whatever is confirmed on the way",
  () => ({ classes: CLASSES, predict: predictChangingClass, rowCount: 230 }),
  async (world, random) => {
    const review = await world.openReview();
    review.listing.setFilter({ source: "predicted" });
    await world.wait();
    randomizeLatency(world, random);
    const seenRows = [];
    let hasMore = true;
    while (hasMore) {
      const rows = review.rows.map(({ row }) => row);
      seenRows.push(...rows);
      const rowsToTick = rows.filter(() => random.uniform() < 0.7);
      review.setTicked(rowsToTick, true, world.clock.now());
      review.confirm(review.tickedNonSuspects, world.clock.now());
      await world.wait(random.below(800));
      hasMore = review.listing.hasNext;
      review.listing.turnPage(1);
      while (review.listing.isLoading) await world.wait(10);
    }
    assert.deepEqual(seenRows, [...Array(230).keys()]);
  },
);
