// The base class of all state that a view draws.

/** State that tells its listeners when it has changed. */
export class Observable {
  /** @type {Set<() => void>} */
  #listeners = new Set();

  /**
   * Call `listener` after each change, until `signal` aborts.
   * @param {() => void} listener
   * @param {AbortSignal} [signal]
   */
  subscribe(listener, signal) {
    this.#listeners.add(listener);
    signal?.addEventListener("abort", () => this.#listeners.delete(listener));
  }

  /** Call every listener, to say that the state has changed. */
  notify() {
    // The set is copied because a listener may add or remove others.
    for (const listener of [...this.#listeners]) listener();
  }
}
