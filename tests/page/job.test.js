import assert from "node:assert/strict";
import { test } from "node:test";

import { Aims } from "../../src/nearshot/web/static/state/goal_settings.js";
import { ClassesState } from "../../src/nearshot/web/static/state/classes.js";
import { World } from "./world.js";

const created = () => World.create({ classes: ["a", "b", "c"], guess: () => "a" });

test("a server that hangs is reported within 3 seconds, until it answers", async () => {
  const world = await created();
  world.delay = (_, way) => (way === "request" ? 5000 : 10);
  await world.wait(3000);
  assert.match(world.said, /slow to answer/);
  world.delay = () => 10;
  await world.wait(4000);
  assert.equal(world.said, "");
});

test("a save whose answer is lost is never repeated on another row", async () => {
  const world = await created();
  const desk = await world.openLabel();
  world.delay = (address, way) => (address.endsWith("labels") && way === "reply" ? Infinity : 10);
  await desk.answer("2");
  await world.wait(30_000);
  assert.match(world.said, /may not have been saved/);
  world.delay = () => 10;
  await desk.answer("2");
  assert.deepEqual([world.server.labels, desk.state.card.value], [{ 0: "b" }, "b"]);
});

test("labelling starts once a server that was down is back", async () => {
  const world = await created();
  world.isDown = true;
  const desk = await world.openLabel();
  assert.match(world.said, /not answering/);
  world.isDown = false;
  await world.wait(2000);
  assert.equal(desk.row, 0);
});

test("a status that was overtaken is ignored", async () => {
  const world = await created();
  const old = world.server.status();
  world.server.goal = 0.8;
  await world.wait(1500);
  world.job.setStatus(old);
  assert.equal(world.job.status.goal, 0.8);
});

test("the last goal that was chosen counts, and a tolerance leaves the goal alone", async () => {
  const world = await created();
  const aims = new Aims(world.job);
  const delays = [500];
  world.delay = (address) => (address.endsWith("goal") && delays.pop()) || 10;
  aims.setGoal(0.7);
  aims.setGoal(0.95);
  aims.setTolerance(0);
  await world.wait();
  assert.deepEqual([world.server.goal, world.server.tolerance, aims.isSaving], [0.95, 0, false]);
});

test("Add pressed twice adds once, and what is typed meanwhile is kept", async () => {
  const world = await created();
  const state = new ClassesState(world.job);
  state.edit({ name: "d" });
  state.add();
  state.add();
  state.edit({ name: "a" });
  await world.wait();
  assert.deepEqual([world.server.names.at(-1), world.said, state.draft.name], ["d", "", "a"]);
  state.add();
  await world.wait();
  assert.deepEqual([world.said, state.draft.name], ["It exists.", "a"]);
});

test("a level moves one place at a time, and not past an end", async () => {
  const world = await created();
  const state = new ClassesState(world.job);
  const orders = [];
  for (const [name, step] of [
    ["a", 1],
    ["a", 1],
    ["a", 1],
    ["c", -1],
    ["c", -1],
  ]) {
    state.move(name, step);
    await world.wait();
    orders.push(world.server.names.join(""));
  }
  assert.deepEqual(orders, ["bac", "bca", "bca", "cba", "cba"]);
});
