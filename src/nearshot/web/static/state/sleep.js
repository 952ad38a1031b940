// Waiting on a clock that tests can control.

/** @import { Clock } from "#types" */

/**
 * Return a promise that resolves after `delay` milliseconds on `clock`.
 * @param {Clock} clock
 * @param {number} delay
 * @returns {Promise<void>}
 */
export function sleep(clock, delay) {
  return new Promise((resolve) => clock.after(delay, resolve));
}
