import assert from "node:assert/strict";
import { test } from "node:test";

import { Desk, World } from "./world.js";

async function opened(options = {}) {
  const world = await World.create({ classes: ["a", "b", "c"], guess: () => "a", ...options });
  const review = await world.openReview();
  const now = world.clock.now;
  const confirm = async () => {
    review.confirm(review.tickedOthers, now());
    await world.wait();
  };
  const correct = async (row, pause) => {
    review.correct(row, now());
    const desk = new Desk(world, review.correction);
    await world.wait(pause);
    return desk;
  };
  return { world, server: world.server, review, now, confirm, correct };
}

const rowsOf = (review) => review.rows.map(({ row }) => row);

test("new guesses come by themselves, but not over a tick made while they were on their way", async () => {
  const { world, server, review, confirm } = await opened();
  server.guess = () => "b";
  server.version += 1;
  await world.wait(1500);
  assert.equal(review.rows[0].guess.value, "b");

  await world.wait();
  server.guess = () => "c";
  server.version += 1;
  world.delay = (address) => (address.endsWith("review") ? 900 : 10);
  await world.wait(1200);
  review.tick([0], true, world.clock.now());
  await world.wait(3000);
  assert.equal(review.rows[1].guess.value, "b");
  await confirm();
  assert.deepEqual(server.labels, { 0: "b" });
});

test("ticks outlast a correction, a refresh, a filter and a turn of the page", async () => {
  const { world, server, review, confirm, correct } = await opened();
  review.tick([1, 2], true, world.clock.now());
  await (await correct(5)).answer("2", 600);
  server.guess = () => "c";
  review.listing.refresh();
  await world.wait();
  assert.deepEqual(
    review.rows.slice(0, 3).map(({ guess }) => guess.value),
    ["c", "a", "a"],
  );
  review.listing.setFilter({ source: "predicted" });
  await world.wait();
  review.listing.turn(1);
  await world.wait();
  await confirm();
  assert.deepEqual(server.labels, { 1: "a", 2: "a", 5: "b" });
});

test("a conflict names its row, shows what it has, and keeps the other ticks", async () => {
  const { world, server, review, confirm } = await opened();
  review.tick([0, 1, 2], true, world.clock.now());
  server.labelElsewhere(1, "c");
  await confirm();
  assert.match(world.said, /^Row 2 was changed elsewhere.*still ticked/);
  assert.deepEqual([[...review.ticks.keys()], review.rows[1].value], [[0, 2], "c"]);
  await confirm();
  assert.deepEqual(server.labels, { 0: "a", 1: "c", 2: "a" });
});

test("after a page is confirmed, Next shows the very next rows, and Previous the same ones", async () => {
  const { world, review, confirm } = await opened();
  review.listing.setFilter({ source: "predicted" });
  await world.wait();
  const first = rowsOf(review);
  review.tick(first, true, world.clock.now());
  await confirm();
  review.listing.turn(1);
  review.listing.turn(1);
  await world.wait();
  assert.deepEqual([rowsOf(review)[0], review.listing.start, review.listing.total], [50, 50, 200]);
  review.listing.turn(-1);
  await world.wait();
  assert.deepEqual(rowsOf(review), first);
});

test("an empty list of suspects says why it is empty", async () => {
  const { world, server, review } = await opened();
  const why = async (filter) => {
    review.listing.setFilter({ source: "suspect", ...filter });
    await world.wait();
    return review.listing.whyEmpty;
  };
  assert.match(await why(), /No label has been checked/);
  Object.assign(server, { judged: 30, current: false });
  assert.match(await why(), /still being checked/);
  server.current = true;
  assert.match(await why(), /No label looks wrong so far, of the 30/);
  server.labelElsewhere(4, "a");
  server.suspects.set(4, "b");
  assert.match(await why({ label: "c" }), /filters hide 1 doubtful label/);
});

test("a suspect is not confirmed with the rest, and its suggestion can be accepted", async () => {
  const { world, server, review, now, confirm, correct } = await opened();
  for (const row of [0, 1, 2]) {
    server.labelElsewhere(row, "a");
    server.suspects.set(row, "b");
  }
  await world.wait(2000);
  review.tick([0, 1, 3], true, world.clock.now());
  await confirm();
  assert.deepEqual(
    server.log.map(({ row }) => row),
    [3],
  );
  review.acceptSuggestions(review.tickedSuspects, now());
  await world.wait();
  await (await correct(2)).answer("\n");
  assert.deepEqual(server.labels, { 0: "b", 1: "b", 2: "b", 3: "a" });
});

test("a second click on Confirm, or on the Undo that appears, does nothing", async () => {
  const { world, server, review, now } = await opened();
  review.tick([0, 1], true, world.clock.now());
  const rows = review.tickedOthers;
  review.confirm(rows, now());
  review.confirm(rows, now());
  await world.wait(100);
  review.undo(now());
  await world.wait();
  assert.deepEqual([server.labels, world.said], [{ 0: "a", 1: "a" }, ""]);
  review.undo(now());
  review.undo(now());
  await world.wait();
  assert.deepEqual([server.labels, world.said, review.rows[0].guess.value], [{}, "", "a"]);
});

test("the Enter that opened a row confirms nothing, whether held or pressed again", async () => {
  const { server, correct } = await opened();
  const desk = await correct(0, 100);
  await desk.answer(["Enter", ...Array(9).fill({ key: "Enter", repeat: true })], 100);
  await desk.answer([{ key: "Enter", keyCode: 229 }]);
  assert.deepEqual(server.log, []);
  await desk.answer("\n");
  assert.equal(server.log[0].picked, "confirmed");
});

test("a name that starts with a digit saves nothing in the dialog", async () => {
  const { server, review, correct } = await opened();
  const desk = await correct(0);
  await desk.answer("22nd street", 250);
  assert.deepEqual([server.log, desk.picker.text], [[], "22nd street"]);
  await desk.answer(["Escape", "Escape"]);
  assert.equal(review.correction, null);
});

test("a refused number leaves the dialog open, with the text and the cause", async () => {
  const { server, review, correct } = await opened({ entry: "number", guess: () => 3221 });
  const desk = await correct(0);
  await desk.answer("about 3\n");
  assert.deepEqual(
    [desk.picker.text, review.correction.problem],
    ["about 3", "'about 3' is not a number."],
  );
  await desk.answer("3\n");
  assert.deepEqual([server.labels, review.correction], [{ 0: 3 }, null]);
});

test("of two searches, the later one is shown, whichever answer comes last", async () => {
  const { world, server, review } = await opened({ guess: (row) => "abc"[row % 3] });
  const delays = [10, 10, 900, 10];
  world.delay = (address) => (address.endsWith("review") ? delays.shift() : 10);
  review.listing.setFilter({ label: "b" });
  review.listing.setFilter({ label: "c" });
  await world.wait(2000);
  assert.equal(server.guess(review.rows[0].row), "c");
});

test("a tick that was aimed before new guesses came in is not put on another row", async () => {
  const { world, server, review, now } = await opened();
  server.guess = () => "b";
  server.version += 1;
  while (review.rows[0].guess.value === "a") await world.wait(10);
  await world.wait(400);
  review.tick([0], true, now());
  assert.equal(review.ticks.size, 0);
  assert.match(world.said, /nothing was ticked/);
});

test("on a scale, the dialog waits for a slow decimal mark", async () => {
  const { server, correct } = await opened({ classes: ["1", "2", "3"], order: "numbers" });
  const desk = await correct(0);
  await desk.answer("2.5", 800);
  assert.deepEqual([server.log, desk.picker.text], [[], "2.5"]);
});
