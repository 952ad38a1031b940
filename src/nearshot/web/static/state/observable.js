/** State that tells its listeners when it has changed. */
export class Observable {
  /** @type {Set<() => void>} */
  #listeners = new Set();

  /**
   * Call `listener` after each change, until the signal aborts.
   * @param {() => void} listener
   * @param {AbortSignal} [signal]
   */
  subscribe(listener, signal) {
    this.#listeners.add(listener);
    signal?.addEventListener("abort", () => this.#listeners.delete(listener));
  }

  notify() {
    for (const listener of [...this.#listeners]) listener();
  }
}
