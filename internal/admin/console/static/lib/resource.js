import { explain } from './api.js';
import { redraw } from './screen.js';

/**
 * The latest answer to a question that may be asked again, or changed, before the last one is answered.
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

  /** Asks, and drops the answer to any earlier question. */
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

  /** Asks unless an answer is on its way. */
  async refresh() {
    if (!this.busy) await this.load();
  }
}
