// Tests of the Review view's state: ticks, pages, suggestions and the correction dialog.

import assert from "node:assert/strict";
import { test } from "node:test";

import { PickerDriver, World } from "./world.js";

/** Open the Review view in a new world, and return its parts with some shorthands for using it. */
async function openReview(options = {}) {
  const world = await World.create({ classes: ["a", "b", "c"], predict: () => "a", ...options });
  const review = await world.openReview();

  /** Return the time on the world's clock. */
  function now() {
    return world.clock.now();
  }

  /** Press Confirm for the ticked rows, and wait for the result. */
  async function confirm() {
    review.confirm(review.tickedNonSuspects, now());
    await world.wait();
  }

  /** Open `row` in the dialog, wait `pause` milliseconds, and return a driver for its picker. */
  async function correct(row, pause) {
    review.openCorrection(row, now());
    const driver = new PickerDriver(world, review.correction);
    await world.wait(pause);
    return driver;
  }

  return { world, server: world.server, review, now, confirm, correct };
}

/** List the indices of the rows on the Review view's page. */
function listPageRows(review) {
  return review.rows.map(({ row }) => row);
}

test("new guesses come by themselves, but not over a tick made while they were on their way", async () => {
  const { world, server, review, confirm } = await openReview();
  server.predict = () => "b";
  server.version += 1;
  await world.wait(1500);
  assert.equal(review.rows[0].guess.value, "b");

  await world.wait();
  server.predict = () => "c";
  server.version += 1;
  world.latency = (url) => (url.endsWith("review") ? 900 : 10);
  await world.wait(1200);
  review.setTicked([0], true, world.clock.now());
  await world.wait(3000);
  assert.equal(review.rows[1].guess.value, "b");
  await confirm();
  assert.deepEqual(server.labels, { 0: "b" });
});

test("ticks outlast a correction, a refresh, a filter and a turn of the page", async () => {
  const { world, server, review, confirm, correct } = await openReview();
  review.setTicked([1, 2], true, world.clock.now());
  const driver = await correct(5);
  await driver.answer("2", 600);
  server.predict = () => "c";
  review.listing.refresh();
  await world.wait();
  assert.deepEqual(
    review.rows.slice(0, 3).map(({ guess }) => guess.value),
    ["c", "a", "a"],
  );
  review.listing.setFilter({ source: "predicted" });
  await world.wait();
  review.listing.turnPage(1);
  await world.wait();
  await confirm();
  assert.deepEqual(server.labels, { 1: "a", 2: "a", 5: "b" });
});

test("a conflict names its row, shows what it has, and keeps the other ticks", async () => {
  const { world, server, review, confirm } = await openReview();
  review.setTicked([0, 1, 2], true, world.clock.now());
  server.labelElsewhere(1, "c");
  await confirm();
  assert.match(world.alertText, /^Row 2 was changed elsewhere.*still ticked/);
  assert.deepEqual([[...review.ticks.keys()], review.rows[1].value], [[0, 2], "c"]);
  await confirm();
  assert.deepEqual(server.labels, { 0: "a", 1: "c", 2: "a" });
});

test("after a page is confirmed, Next shows the very next rows, and Previous the same ones", async () => {
  const { world, review, confirm } = await openReview();
  review.listing.setFilter({ source: "predicted" });
  await world.wait();
  const first = listPageRows(review);
  review.setTicked(first, true, world.clock.now());
  await confirm();
  review.listing.turnPage(1);
  review.listing.turnPage(1);
  await world.wait();
  assert.deepEqual(
    [listPageRows(review)[0], review.listing.offset, review.listing.total],
    [50, 50, 200],
  );
  review.listing.turnPage(-1);
  await world.wait();
  assert.deepEqual(listPageRows(review), first);
});

test("an empty list of suspects says why it is empty", async () => {
  const { world, server, review } = await openReview();

  /** Search for suspect labels, with any other filters, and return why the page is empty. */
  async function getEmptyMessage(filter) {
    review.listing.setFilter({ source: "suspect", ...filter });
    await world.wait();
    return review.listing.emptyMessage;
  }

  assert.match(await getEmptyMessage(), /No label has been checked/);
  Object.assign(server, { judged: 30, current: false });
  assert.match(await getEmptyMessage(), /still being checked/);
  server.current = true;
  assert.match(await getEmptyMessage(), /No label looks wrong so far, of the 30/);
  server.labelElsewhere(4, "a");
  server.suspects.set(4, "b");
  assert.match(await getEmptyMessage({ label: "c" }), /filters hide 1 doubtful label/);
});

test("a suspect is not confirmed with the rest, and its suggestion can be accepted", async () => {
  const { world, server, review, now, confirm, correct } = await openReview();
  for (const row of [0, 1, 2]) {
    server.labelElsewhere(row, "a");
    server.suspects.set(row, "b");
  }
  await world.wait(2000);
  review.setTicked([0, 1, 3], true, world.clock.now());
  await confirm();
  assert.deepEqual(
    server.log.map(({ row }) => row),
    [3],
  );
  review.acceptSuggestions(review.tickedSuspects, now());
  await world.wait();
  const driver = await correct(2);
  await driver.answer("\n");
  assert.deepEqual(server.labels, { 0: "b", 1: "b", 2: "b", 3: "a" });
});

test("a second click on Confirm, or on the Undo that appears, does nothing", async () => {
  const { world, server, review, now } = await openReview();
  review.setTicked([0, 1], true, world.clock.now());
  const rows = review.tickedNonSuspects;
  review.confirm(rows, now());
  review.confirm(rows, now());
  await world.wait(100);
  review.undo(now());
  await world.wait();
  assert.deepEqual([server.labels, world.alertText], [{ 0: "a", 1: "a" }, ""]);
  review.undo(now());
  review.undo(now());
  await world.wait();
  assert.deepEqual([server.labels, world.alertText, review.rows[0].guess.value], [{}, "", "a"]);
});

test("the Enter that opened a row confirms nothing, whether held or pressed again", async () => {
  const { server, correct } = await openReview();
  const driver = await correct(0, 100);
  await driver.answer(["Enter", ...Array(9).fill({ key: "Enter", repeat: true })], 100);
  await driver.answer([{ key: "Enter", keyCode: 229 }]);
  assert.deepEqual(server.log, []);
  await driver.answer("\n");
  assert.equal(server.log[0].picked, "confirmed");
});

test("a name that starts with a digit saves nothing in the dialog", async () => {
  const { server, review, correct } = await openReview();
  const driver = await correct(0);
  await driver.answer("22nd street", 250);
  assert.deepEqual([server.log, driver.form.text], [[], "22nd street"]);
  await driver.answer(["Escape", "Escape"]);
  assert.equal(review.correction, null);
});

test("a refused number leaves the dialog open, with the text and the cause", async () => {
  const { server, review, correct } = await openReview({ entry: "number", predict: () => 3221 });
  const driver = await correct(0);
  await driver.answer("about 3\n");
  assert.deepEqual(
    [driver.form.text, review.correction.errorMessage],
    ["about 3", "'about 3' is not a number."],
  );
  await driver.answer("3\n");
  assert.deepEqual([server.labels, review.correction], [{ 0: 3 }, null]);
});

test("of two searches, the later one is shown, whichever answer comes last", async () => {
  const { world, server, review } = await openReview({ predict: (row) => "abc"[row % 3] });
  const latencies = [10, 10, 900, 10];
  world.latency = (url) => (url.endsWith("review") ? latencies.shift() : 10);
  review.listing.setFilter({ label: "b" });
  review.listing.setFilter({ label: "c" });
  await world.wait(2000);
  assert.equal(server.predict(review.rows[0].row), "c");
});

test("a tick that was aimed before new guesses came in is not put on another row", async () => {
  const { world, server, review, now } = await openReview();
  server.predict = () => "b";
  server.version += 1;
  while (review.rows[0].guess.value === "a") await world.wait(10);
  await world.wait(400);
  review.setTicked([0], true, now());
  assert.equal(review.ticks.size, 0);
  assert.match(world.alertText, /nothing was ticked/);
});

test("on a scale, the dialog waits for a slow decimal mark", async () => {
  const { server, correct } = await openReview({ classes: ["1", "2", "3"], order: "numbers" });
  const driver = await correct(0);
  await driver.answer("2.5", 800);
  assert.deepEqual([server.log, driver.form.text], [[], "2.5"]);
});

test("a row takes a tick only while its picture is loaded, and then keeps it", async () => {
  const { world, server, review, now, confirm } = await openReview({ hasImages: true });
  for (const row of [0, 1, 2]) review.pictures.markLoaded(row);
  review.pictures.forget([2]);
  review.setTicked([0, 1, 2, 3], true, now());
  assert.match(world.alertText, /^Rows 3 and 4 were not ticked/);
  review.pictures.forget([0, 1]);
  await confirm();
  assert.deepEqual(server.labels, { 0: "a", 1: "a" });
});

test("a suggestion is not accepted for a picture that has not loaded", async () => {
  const { world, server, review, now } = await openReview({ hasImages: true });
  server.labelElsewhere(0, "a");
  server.suspects.set(0, "b");
  review.listing.refresh();
  await world.wait();
  review.acceptSuggestions([review.rows[0]], now());
  await world.wait();
  assert.match(world.alertText, /^Row 1 was not saved/);
  assert.deepEqual(server.labels, { 0: "a" });

  review.pictures.markLoaded(0);
  review.acceptSuggestions([review.rows[0]], now());
  await world.wait();
  assert.deepEqual(server.labels, { 0: "b" });
});
