// Tests of reading key events on different keyboard layouts and with input methods.

import assert from "node:assert/strict";
import { test } from "node:test";

import { parseKeyEvent } from "../../src/nearshot/web/static/state/keys.js";

/** Parse a key event that has the given fields, and defaults for the rest. */
function parse(fields) {
  return parseKeyEvent({ timeStamp: 0, repeat: false, code: "", ...fields });
}

test("the Enter that confirms composed text is not an Enter", () => {
  assert.equal(parse({ key: "Enter", isComposing: true, keyCode: 13 }).name, "compose");
  assert.equal(parse({ key: "Enter", isComposing: false, keyCode: 229 }).name, "compose");
  assert.equal(parse({ key: "Enter", isComposing: false, keyCode: 13 }).name, "enter");
});

test("the top row stands for digits on AZERTY, with Shift or without", () => {
  [..."à&é\"'(-è_ç"].forEach((key, digit) => {
    assert.equal(parse({ key, code: `Digit${digit}` }).digit, String(digit));
    const shifted = { key: String(digit), code: `Digit${digit}`, shiftKey: true };
    assert.equal(parse(shifted).digit, String(digit));
  });
  assert.equal(parse({ key: "4", code: "Numpad4" }).digit, "4");
});

test("a symbol on a digit's key is text", () => {
  for (const modifiers of [{ shiftKey: true }, { altKey: true }, { altKey: true, ctrlKey: true }]) {
    const { character, digit } = parse({ key: "#", code: "Digit3", ...modifiers });
    assert.deepEqual([character, digit], ["#", ""]);
  }
  assert.equal(parse({ key: "3", code: "Digit3", altKey: true }), null);
  assert.equal(parse({ key: "3", code: "Digit3", ctrlKey: true }), null);
});

test("Ctrl+Z is known with Caps Lock and on any layout, and nothing else is taken for it", () => {
  for (const [key, code] of [
    ["z", "KeyZ"],
    ["Z", "KeyZ"],
    ["я", "KeyZ"],
    ["z", "KeyW"],
  ]) {
    assert.equal(parse({ key, code, ctrlKey: true }).name, "undo");
    assert.equal(parse({ key, code, metaKey: true }).name, "undo");
  }
  assert.equal(parse({ key: "w", code: "KeyZ", ctrlKey: true }), null);
  assert.equal(parse({ key: "Z", code: "KeyZ", ctrlKey: true, shiftKey: true }), null);
  assert.equal(parse({ key: "ArrowLeft", altKey: true }), null);
});
