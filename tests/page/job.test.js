// Tests of the connection to the server, of saving the goal, and of changing the classes.

import assert from "node:assert/strict";
import { test } from "node:test";

import { GoalSettings } from "../../src/nearshot/web/static/state/goal_settings.js";
import { ClassesState } from "../../src/nearshot/web/static/state/classes.js";
import { World } from "./world.js";

/** Create a world with the classes a, b and c, in which every row is predicted to be a. */
function createWorld() {
  return World.create({ classes: ["a", "b", "c"], predict: () => "a" });
}

test("a server that hangs is reported within 3 seconds, until it answers", async () => {
  const world = await createWorld();
  world.latency = (_, direction) => (direction === "request" ? 5000 : 10);
  await world.wait(3000);
  assert.match(world.alertText, /slow to answer/);
  world.latency = () => 10;
  await world.wait(4000);
  assert.equal(world.alertText, "");
});

test("a save whose answer is lost is never repeated on another row", async () => {
  const world = await createWorld();
  const driver = await world.openLabel();
  world.latency = (url, direction) =>
    url.endsWith("labels") && direction === "reply" ? Infinity : 10;
  await driver.answer("2");
  await world.wait(30_000);
  assert.match(world.alertText, /may not have been saved/);
  world.latency = () => 10;
  await driver.answer("2");
  assert.deepEqual([world.server.labels, driver.state.card.value], [{ 0: "b" }, "b"]);
});

test("labelling starts once a server that was down is back", async () => {
  const world = await createWorld();
  world.isServerDown = true;
  const driver = await world.openLabel();
  assert.match(world.alertText, /not answering/);
  world.isServerDown = false;
  await world.wait(2000);
  assert.equal(driver.row, 0);
});

test("a status that was overtaken is ignored", async () => {
  const world = await createWorld();
  const oldStatus = world.server.buildStatus();
  world.server.goal = 0.8;
  await world.wait(1500);
  world.job.setStatus(oldStatus);
  assert.equal(world.job.status.goal, 0.8);
});

test("the last goal that was chosen counts, and a tolerance leaves the goal alone", async () => {
  const world = await createWorld();
  const settings = new GoalSettings(world.job);
  const goalLatencies = [500];
  world.latency = (url) => (url.endsWith("goal") ? (goalLatencies.pop() ?? 10) : 10);
  settings.setGoal(0.7);
  settings.setGoal(0.95);
  settings.setTolerance(0);
  await world.wait();
  assert.deepEqual(
    [world.server.goal, world.server.tolerance, settings.isSaving],
    [0.95, 0, false],
  );
});

test("Add pressed twice adds once, and what is typed meanwhile is kept", async () => {
  const world = await createWorld();
  const state = new ClassesState(world.job);
  state.updateDraft({ name: "d" });
  state.submitDraft();
  state.submitDraft();
  state.updateDraft({ name: "a" });
  await world.wait();
  assert.deepEqual(
    [world.server.classNames.at(-1), world.alertText, state.draft.name],
    ["d", "", "a"],
  );
  state.submitDraft();
  await world.wait();
  assert.deepEqual([world.alertText, state.draft.name], ["It exists.", "a"]);
});

test("a level moves one place at a time, and not past an end", async () => {
  const world = await createWorld();
  const state = new ClassesState(world.job);
  const orders = [];
  for (const [name, step] of [
    ["a", 1],
    ["a", 1],
    ["a", 1],
    ["c", -1],
    ["c", -1],
  ]) {
    state.moveLevel(name, step);
    await world.wait();
    orders.push(world.server.classNames.join(""));
  }
  assert.deepEqual(orders, ["bac", "bca", "bca", "cba", "cba"]);
});
