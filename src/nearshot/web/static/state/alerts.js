// The messages that are shown above every view.

import { Observable } from "./observable.js";

/** The topic of the message that says why the user's last action failed. */
const FAILURE_TOPIC = "action";

/** The messages on screen. Each has a topic, and replaces any earlier one on that topic. */
export class Alerts extends Observable {
  /** @type {Map<string, { text: string, canDismiss: boolean }>} The message for each topic. */
  messages = new Map();
  /** @type {Set<string>} The texts that `showOnce` has shown. */
  #shownTexts = new Set();

  /**
   * Show `text` as the message on `topic`, or remove that message if `text` is empty.
   * @param {string} topic
   * @param {string} text
   * @param {{ canDismiss?: boolean }} options `canDismiss` gives the message a Dismiss button.
   */
  set(topic, text, { canDismiss = false } = {}) {
    const shownText = this.messages.get(topic)?.text ?? "";
    if (text === shownText) return;
    if (text) this.messages.set(topic, { text, canDismiss });
    else this.messages.delete(topic);
    this.notify();
  }

  /**
   * Remove the message on `topic`, if there is one.
   * @param {string} topic
   */
  remove(topic) {
    this.set(topic, "");
  }

  /**
   * Show a message that can be dismissed, unless the same text has been shown before.
   * @param {string} text
   */
  showOnce(text) {
    if (this.#shownTexts.has(text)) return;
    this.#shownTexts.add(text);
    this.set(text, text, { canDismiss: true });
  }

  /**
   * Show why the user's last action failed.
   * @param {unknown} error An `Error`, or the message itself.
   */
  reportFailure(error) {
    this.set(FAILURE_TOPIC, getErrorMessage(error), { canDismiss: true });
  }

  /** Remove the message that `reportFailure` showed. */
  clearFailure() {
    this.remove(FAILURE_TOPIC);
  }
}

/**
 * Return the message of an `Error`, or any other thrown value as a string.
 * @param {unknown} error
 */
export function getErrorMessage(error) {
  return error instanceof Error ? error.message : String(error);
}
