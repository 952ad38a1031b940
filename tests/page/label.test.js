// Tests of the Label view's state, driven by keys and clicks with chosen timings.

import assert from "node:assert/strict";
import { test } from "node:test";

import { UNDO, World } from "./world.js";

const CLASSES = ["billing", "transfer", "pending transfer", "faulty product", "not urgent"];

/** Open the Label view in a new world, and return the world, its server and the picker's driver. */
async function openLabel(options = {}) {
  const world = await World.create({ classes: CLASSES, predict: () => "billing", ...options });
  const driver = await world.openLabel();
  return { world, server: world.server, driver };
}

for (const gap of [0, 40, 120, 240]) {
  test(`an answer repeated after ${gap} ms does not reach the next row`, async () => {
    const { world, server, driver } = await openLabel();
    await driver.answer("\n\n\n\n", gap);
    assert.match(driver.form.note, /too quickly/);
    await driver.answer("22", gap);
    await driver.answer(["ArrowRight", "ArrowRight"], gap);
    driver.click("faulty product");
    await world.wait(gap);
    driver.click("faulty product");
    await world.wait();
    const saved = server.log.map(({ row, value }) => [row, value]);
    assert.deepEqual(saved, [
      [0, "billing"],
      [1, "transfer"],
      [2, null],
      [3, "faulty product"],
    ]);
  });
}

test("a key that is held down counts once", async () => {
  const { server, driver } = await openLabel();
  for (const key of ["Enter", "2", "ArrowRight"]) {
    await driver.answer([key, ...Array(5).fill({ key, repeat: true })], 400);
  }
  assert.deepEqual([server.log.length, driver.form.text], [3, ""]);
});

test("an Enter pressed in impatience just as a slow answer arrives is not used", async () => {
  const { world, server, driver } = await openLabel();
  world.latency = () => 500;
  await driver.answer("\n\n", 1100);
  assert.deepEqual(server.labels, { 0: "billing" });
});

test("text that is typed during a save arrives whole", async () => {
  const { world, server, driver } = await openLabel();
  world.latency = () => 300;
  await driver.answer("\npending transfer\n");
  assert.deepEqual(server.labels, { 0: "billing", 1: "pending transfer" });
});

test("text that is finished before its row is shown waits for another Enter", async () => {
  const { world, server, driver } = await openLabel();
  world.latency = () => 200;
  await driver.answer("\npending transfer\n", 5);
  assert.deepEqual([server.labels, driver.form.text], [{ 0: "billing" }, "pending transfer"]);
  await driver.answer("\n");
  assert.equal(server.labels[1], "pending transfer");
});

test("text typed for the next row is not saved to one whose save failed", async () => {
  const { world, server, driver } = await openLabel({ entry: "number", classes: [] });
  world.latency = () => 100;
  await driver.answer("approx 300\n1250.75\n");
  assert.deepEqual([server.labels, driver.row, driver.form.text], [{}, 0, "1250.75"]);
  assert.match(world.alertText, /'approx 300' is not a number/);
});

test("a refused number stays in the box, to be typed over", async () => {
  const { server, driver } = await openLabel({ entry: "number", classes: [] });
  await driver.answer("approx 300\n");
  assert.deepEqual([server.labels, driver.form.text], [{}, "approx 300"]);
  await driver.answer("-3.5\n");
  assert.deepEqual(server.labels, { 0: -3.5 });
});

for (const latency of [5, 100, 400]) {
  test(`a new name that starts with a digit is one name, with replies after ${latency} ms`, async () => {
    const { world, server, driver } = await openLabel();
    world.latency = () => latency;
    await driver.type("2fa problem");
    await world.wait(3000);
    assert.deepEqual([server.labels, driver.row, driver.form.text], [{}, 0, "2fa problem"]);
    await driver.answer("\n\n", 2000);
    assert.deepEqual(server.labels, { 0: "2fa problem" });
  });
}

test("a name that starts with a digit is one name on the last row too", async () => {
  const { server, driver } = await openLabel({ rowCount: 1 });
  await driver.answer("11th street", 150);
  assert.deepEqual([server.labels, driver.row, driver.form.text], [{}, 0, "11th street"]);
});

test("a digit that starts a known name takes Enter, however slowly it is typed", async () => {
  const { server, driver } = await openLabel({ classes: ["billing", "other", "2fa problem"] });
  await driver.answer("2fa\n", 900);
  await driver.answer("2\n", 900);
  await driver.answer("3");
  assert.deepEqual(
    server.log.map(({ value }) => value),
    ["2fa problem", "other", "2fa problem"],
  );
});

test("a symbol, or a digit with no class, goes into the box", async () => {
  const { server, driver } = await openLabel({ classes: [], predict: () => null });
  await driver.answer("404 page\n");
  await driver.answer([{ key: "#", code: "Digit1", shiftKey: true }, ..."urgent"]);
  await driver.answer("\n\n", 400);
  assert.deepEqual(server.labels, { 0: "404 page", 1: "#urgent" });
});

test("AZERTY's é chooses the second class, unless it begins a word", async () => {
  const { server, driver } = await openLabel();
  const key = { key: "é", code: "Digit2" };
  await driver.answer([key]);
  await driver.answer([key, ..."cole"]);
  assert.deepEqual([server.labels, driver.form.text], [{ 0: "transfer" }, "école"]);
});

test("Enter takes the class that typing lists, but never its opposite", async () => {
  const { server, driver } = await openLabel();
  await driver.answer("product\n");
  await driver.answer("urgent\n\n\n", 400);
  assert.deepEqual([server.labels, server.classNames], [{ 0: "faulty product" }, CLASSES]);
  await driver.answer(["ArrowUp", "Enter"]);
  assert.equal(server.labels[1], "urgent");
});

test("a misspelling with a double Enter makes no class", async () => {
  const { server, driver } = await openLabel();
  await driver.answer("prodct\n\n");
  assert.deepEqual([server.log, server.classNames], [[], CLASSES]);
});

test("Back and Undo outlast a reload", async () => {
  const { world, server, driver } = await openLabel();
  await driver.answer("123", 700);
  await driver.answer(["ArrowLeft", "ArrowLeft"]);
  await driver.answer("4");
  const reloaded = await world.openLabel();
  await reloaded.answer([UNDO]);
  assert.deepEqual([reloaded.row, server.labels[1]], [1, "transfer"]);
  await reloaded.answer(["ArrowLeft"]);
  assert.equal(reloaded.row, 0);
  await reloaded.answer([UNDO, UNDO, UNDO, UNDO], 0);
  assert.deepEqual([reloaded.row, server.labels], [0, {}]);
});

test("an Undo during a save undoes that save, and nothing if the save fails", async () => {
  const { world, server, driver } = await openLabel();
  await driver.answer("1");
  await driver.answer(["2", UNDO], 5);
  assert.deepEqual([driver.row, server.labels], [1, { 0: "billing" }]);
  server.labelElsewhere(1, "transfer");
  await driver.answer(["3", UNDO], 5);
  assert.deepEqual(server.labels, { 0: "billing", 1: "transfer" });
  assert.match(world.alertText, /Row 2 was changed in another tab/);
  await driver.answer("3");
  assert.equal(server.labels[1], "pending transfer");
});

test("Undo leaves alone what another tab has saved since", async () => {
  const { world, server, driver } = await openLabel();
  await driver.answer("1");
  server.labelElsewhere(0, "transfer");
  await driver.answer(["ArrowLeft"]);
  await driver.answer("3");
  await driver.answer([UNDO, UNDO], 700);
  assert.deepEqual([server.labels, driver.row], [{ 0: "transfer" }, 0]);
  assert.match(world.alertText, /Row 1 or its class has changed since/);
});

test("keys keep their classes until another tab's change is shown", async () => {
  const { world, server, driver } = await openLabel();
  server.classes.shift();
  while (world.job.classNames.includes("billing")) await world.wait(10);
  await driver.answer("2");
  assert.deepEqual([server.labels, driver.optionNames], [{}, CLASSES.slice(1)]);
});

test("reasons that arrive late are not shown for another row", async () => {
  const { world, driver } = await openLabel();
  world.latency = (url) => (url.endsWith("rows/0/why") ? 500 : 10);
  await driver.answer("?\n", 300);
  assert.equal(driver.state.explanation.reasons[0].name, "row 1");
});

test("a look at another view keeps the row and its text", async () => {
  const world = await World.create({ classes: CLASSES });
  const viewLifetime = new AbortController();
  const driver = await world.openLabel(viewLifetime.signal);
  await driver.answer("pend");
  viewLifetime.abort();
  driver.state.activate(new AbortController().signal);
  await world.wait();
  await driver.answer("\n");
  assert.deepEqual(world.server.labels, { 0: "pending transfer" });
});

const SEVERAL_LABELS = {
  entry: "several",
  classes: ["red", "green", "blue"],
  predict: () => ["red"],
};

test("typing a label that is ticked leaves it ticked", async () => {
  const { server, driver } = await openLabel(SEVERAL_LABELS);
  await driver.answer("red\nblue\n\n");
  assert.deepEqual(server.labels, { 0: ["blue", "red"] });
});

test("digits tick in a run, unless they prove to be the start of a name", async () => {
  const { server, driver } = await openLabel(SEVERAL_LABELS);
  await driver.answer("1232\n");
  await driver.answer("23rd");
  assert.deepEqual([server.labels, [...driver.form.ticks]], [{ 0: ["blue"] }, ["red"]]);
  driver.picker.handleSaveClick(driver.world.clock.now());
  await driver.world.wait();
  assert.deepEqual([driver.row, driver.form.text], [1, "23rd"]);
});

test("ticks that begin too soon are not used in part", async () => {
  const { server, driver } = await openLabel(SEVERAL_LABELS);
  await driver.answer("\n123\n", 150);
  assert.deepEqual([server.labels, [...driver.form.ticks]], [{ 0: ["red"] }, ["red"]]);
});

for (const key of ["ArrowRight", "ArrowLeft", UNDO]) {
  test(`${key.key ?? key} gives up changed ticks only when it is pressed again`, async () => {
    const { driver } = await openLabel(SEVERAL_LABELS);
    await driver.answer("\n");
    await driver.answer(["2", key, key]);
    assert.deepEqual([driver.row, [...driver.form.ticks]], [1, ["red", "green"]]);
    assert.match(driver.form.note, /not saved/);
    await driver.answer([key]);
    assert.notEqual(driver.row, 1);
  });
}

const STARS = { order: "numbers", classes: ["1", "2", "3", "4", "5"], predict: () => "1" };

test("a level that is added is the one that is saved", async () => {
  const { server, driver } = await openLabel({ ...STARS, classes: ["4"] });
  for (const keys of ["4", "2\n\n", "5\n\n", "1\n\n", "3\n\n"]) await driver.answer(keys, 400);
  assert.deepEqual(Object.values(server.labels), ["4", "2", "5", "1", "3"]);
});

for (const [text, gap] of [
  ["3.5", 80],
  ["3.5", 800],
  ["3,5", 80],
  ["7", 80],
  ["12", 80],
]) {
  test(`${text}, typed with gaps of ${gap} ms, is no level from 1 to 5`, async () => {
    const { server, driver } = await openLabel(STARS);
    await driver.answer(`${text}\n`, gap);
    assert.deepEqual([server.labels, driver.row], [{}, 0]);
    assert.deepEqual(driver.optionNames, [`Add the level “${text}”`]);
  });
}

test("a word is no level on a scale of numbers", async () => {
  const { server, driver } = await openLabel(STARS);
  await driver.answer("banana\n\n\n", 400);
  assert.deepEqual([server.labels, server.classNames.length], [{}, 5]);
  assert.match(driver.form.note, /levels are numbers/);
});

for (const [classes, keys, saved] of [
  ["1 1.5 2 2.5 3 3.5 4 4.5 5", "4\n", "4"],
  ["1 1.5 2 2.5 3 3.5 4 4.5 5", "4,5\n", "4.5"],
  ["1.0 1.5 2.0", "2\n", "2.0"],
  ["0 1 2 3 4 5 6 7 8 9 10", "1\n", "1"],
  ["0 1 2 3 4 5 6 7 8 9 10", "10\n", "10"],
  ["-1 0 1", "-1\n", "-1"],
  ["-1 0 1", "1\n", "1"],
  ["0★ 1★ 2★", "2", "2★"],
  ["0 1 2 unsure", "1", "1"],
  ["1.5 10 20", "1\n", undefined],
  ["si sí", "sí\n", "sí"],
]) {
  test(`among ${classes}, typing ${JSON.stringify(keys)} saves ${saved}`, async () => {
    const { server, driver } = await openLabel({
      classes: classes.split(" "),
      predict: () => null,
    });
    await driver.answer(keys);
    assert.deepEqual(
      server.log.map(({ value }) => value),
      saved ? [saved] : [],
    );
  });
}

test("a level in words is added only once its place is chosen", async () => {
  const { server, driver } = await openLabel({
    order: "chosen",
    classes: ["bad", "good"],
    predict: () => null,
  });
  await driver.answer("fair\n\n\n", 400);
  assert.deepEqual([server.log, driver.optionNames.length], [[], 3]);
  await driver.answer(["ArrowDown", "ArrowDown", "Enter"]);
  assert.deepEqual([server.classNames, server.labels], [["bad", "fair", "good"], { 0: "fair" }]);
});

for (const first of ["\n", "2", "transfer\n"]) {
  test(`an Enter within half a second of ${JSON.stringify(first)} takes no guess`, async () => {
    const { server, driver } = await openLabel();
    await driver.answer(`${first}\n`, 480);
    assert.equal(server.log.length, 1);
  });
}

test("quick digits, and guesses taken every 0.6 seconds, are all saved", async () => {
  const { server, driver } = await openLabel();
  await driver.answer("12213", 350);
  await driver.answer("\n\n\n", 600);
  assert.equal(Object.keys(server.labels).length, 8);
});

test("a slow reach from the digit to the letters still makes one name", async () => {
  const { server, driver } = await openLabel();
  await driver.answer("2fa", 480);
  assert.deepEqual([server.labels, driver.row, driver.form.text], [{}, 0, "2fa"]);
});

test("after a tick that came too soon, the others are saved only at the second asking", async () => {
  const { server, driver } = await openLabel(SEVERAL_LABELS);
  await driver.type("\n", 180);
  await driver.answer("23\n", 400);
  assert.deepEqual([driver.row, server.labels[1]], [1, undefined]);
  await driver.answer("2\n");
  assert.deepEqual(server.labels[1], ["blue", "green", "red"]);
});

test("a click on a ticked label that was typed leaves it ticked", async () => {
  const { driver } = await openLabel(SEVERAL_LABELS);
  await driver.answer("red");
  driver.click("red");
  assert.deepEqual([...driver.form.ticks], ["red"]);
});

test("a level is not taken for a stronger one that holds its name", async () => {
  const { server, driver } = await openLabel({ order: "chosen", classes: ["strongly agree"] });
  await driver.answer("agree\n\n", 400);
  assert.deepEqual(server.log, []);
});

test("an Undo whose class is gone does not block the earlier ones", async () => {
  const { server, driver } = await openLabel();
  await driver.answer(["3", "2", "ArrowLeft", "1"], 700);
  server.classes.splice(1, 1);
  await driver.answer([UNDO, UNDO, UNDO], 700);
  assert.deepEqual(server.labels, { 1: "billing" });
});

test("digits are keys again in a box that was emptied, and text in one that was asked for", async () => {
  const { server, driver } = await openLabel({ classes: ["billing", "請求"] });
  await driver.answer("x");
  driver.picker.handleInput("", driver.world.clock.now());
  await driver.answer("2");
  await driver.answer("/請求\n");
  assert.equal(driver.isInBox, true);
  await driver.answer("1");
  await driver.answer("/1");
  assert.deepEqual(
    [Object.values(server.labels), driver.form.text],
    [["請求", "請求", "billing"], "1"],
  );
});

test("a row whose picture did not load takes no label, but can be skipped", async () => {
  const { server, driver } = await openLabel();
  driver.form.isImageMissing = true;
  await driver.answer("2\n", 700);
  driver.click("transfer");
  await driver.answer([]);
  await driver.answer(["ArrowRight"]);
  assert.deepEqual([server.labels, server.log.length, driver.row], [{}, 1, 1]);
});
