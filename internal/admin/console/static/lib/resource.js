import { explain } from './api.js';
import { redraw } from './screen.js';

/**
 * A Resource holds the latest response to a request that may be repeated, or changed, while one is in flight.
 * @template T
 */
export class Resource {
  /** @type {T | undefined} */
  value;
  error = '';
  /** @type {AbortController | undefined} */
  #asking;
  #ask;
  #left;

  /** @param {(signal: AbortSignal) => Promise<T>} ask @param {AbortSignal} left */
  constructor(ask, left) {
    this.#ask = ask;
    this.#left = left;
    left.addEventListener('abort', () => this.#asking?.abort());
  }

  get busy() {
    return this.#asking !== undefined;
  }

  /** Sends the request, and discards the response to any earlier one. */
  async load() {
    if (this.#left.aborted) return;
    this.#asking?.abort();
    const { signal } = (this.#asking = new AbortController());
    const outcome = await this.#ask(signal).then((value) => ({ value, error: '' }), (error) => ({ error: explain(error) }));
    if (signal.aborted) return;
    this.#asking = undefined;
    Object.assign(this, outcome);
    redraw();
  }

  /** Sends the request, unless one is in flight. */
  async refresh() {
    if (!this.busy) await this.load();
  }
}
