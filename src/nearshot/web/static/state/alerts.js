// The messages above every view.

import { Observable } from "./observable.js";

export class Alerts extends Observable {
  /** @type {Map<string, { text: string, canDismiss: boolean }>} One message for each topic. */
  messages = new Map();
  /** @type {Set<string>} */
  #told = new Set();

  /**
   * Show a topic's message or, with no text, take it away.
   * @param {string} topic
   */
  set(topic, text = "", canDismiss = false) {
    if ((this.messages.get(topic)?.text ?? "") === text) return;
    if (text) this.messages.set(topic, { text, canDismiss });
    else this.messages.delete(topic);
    this.notify();
  }

  /**
   * Show a message until it is dismissed, and not again.
   * @param {string} text
   */
  tellOnce(text) {
    if (this.#told.has(text)) return;
    this.#told.add(text);
    this.set(text, text, true);
  }

  /**
   * Say why the person's last action failed.
   * @param {unknown} error
   */
  report(error) {
    this.set("action", messageOf(error), true);
  }

  clearReport() {
    this.set("action");
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
