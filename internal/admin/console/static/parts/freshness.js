// This module says when a page of a queue's messages was read, and whether the queue has changed since.
/** @import { Destination } from '../lib/types.js' */
import { get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { timeOfDay } from '../lib/format.js';
import { now } from '../lib/gateway.js';
import { badge, button } from './widgets.js';

/** Returns a text that changes whenever a message arrives, is delivered or leaves. @param {Destination} [queue] */
const stateOf = (queue) => [queue?.mark, queue?.depth, queue?.unacknowledged].join();

export class Freshness {
  /** @type {{ time: number, state: string } | undefined} */
  #read;
  #hasChanged = false;
  #name;

  /** @param {string} name the queue's */
  constructor(name) {
    this.#name = name;
  }

  /**
   * Reads a page. It looks at the queue first, so that a change during a long search counts too.
   * @template T
   * @param {() => Promise<T>} fetchPage @param {AbortSignal} signal
   */
  async read(fetchPage, signal) {
    const { items: [queue] } = await get('destinations', { name: this.#name }, signal);
    const time = now();
    const page = await fetchPage();
    this.#read = { time, state: stateOf(queue) };
    this.#hasChanged = false;
    return page;
  }

  /** @param {Destination} queue as it is now */
  follow(queue) {
    this.#hasChanged = stateOf(queue) !== this.#read?.state;
  }

  /** @param {() => unknown} refresh */
  view(refresh) {
    return this.#read && h('p.freshness', null, `Read at ${timeOfDay(this.#read.time)}.`,
      this.#hasChanged && [badge('The queue has changed since', 'warn'), button('Refresh', refresh, 'small')]);
  }
}
