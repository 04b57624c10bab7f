// This module goes through a queue one bounded request at a time, so that it can show progress and be stopped.
/** @import { Query } from '../lib/api.js' */
/** @import { MessageList, Tally } from '../lib/types.js' */
import { get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { count } from '../lib/format.js';
import { redraw } from '../lib/screen.js';
import { button } from './widgets.js';

/** How many messages one request looks at. */
const stride = 2000;

export class Scan {
  scanned = 0;
  /** @type {AbortController | undefined} */
  #running;

  get running() {
    return this.#running !== undefined;
  }

  stop = () => this.#running?.abort();

  /**
   * Sends requests until the queue ends, or until query returns nothing. It stops any run before it.
   * @template {{ scanned?: number, next?: string }} T
   * @param {string} route
   * @param {{ after?: string, scanned: number }} from
   * @param {() => Query | undefined} query
   * @param {(answer: T) => void} take
   * @param {AbortSignal} signal
   * @returns {Promise<{ after?: string, scanned: number, stopped: boolean }>} where to go on
   */
  async run(route, { after, scanned }, query, take, signal) {
    this.stop();
    const running = (this.#running = new AbortController());
    const either = AbortSignal.any([signal, running.signal]);
    try {
      for (let asked = query(); asked; asked = after ? query() : undefined) {
        this.scanned = scanned;
        redraw();
        /** @type {T} */
        const answer = await get(route, { ...asked, after, scan: stride }, either);
        either.throwIfAborted();
        after = answer.next;
        scanned += answer.scanned ?? 0;
        take(answer);
      }
    } catch (error) {
      if (!running.signal.aborted) throw error;
    } finally {
      if (this.#running === running) this.#running = undefined;
      redraw();
    }
    return { after, scanned, stopped: running.signal.aborted };
  }

  /** @param {number} depth @param {string} done such as "searched" */
  view(depth, done) {
    return this.running && h('div.progress.scan', null,
      h('progress', { max: Math.max(depth, this.scanned, 1), value: this.scanned, 'aria-label': 'Progress' }),
      h('span', null, share(this.scanned, depth, done)),
      button('Stop', this.stop, 'small'));
  }
}

/** A queue may shrink while it is scanned, and the share must not pass its whole. @param {number} scanned @param {number} depth @param {string} done */
export const share = (scanned, depth, done) => `${count(scanned)} of ${count(Math.max(depth, scanned))} ${done}`;

/**
 * Fills one page with the messages that match a filter. Its cursors end in how many messages come before them, so
 * that a later page, and a reload of it, goes on counting from there.
 * @param {Scan} scan
 * @param {Query & { limit: number, after?: string }} query
 * @param {AbortSignal} signal
 * @param {(page: MessageList) => void} show is given the page as it grows
 */
export async function findMessages(scan, { after: cursor = '', ...query }, signal, show) {
  const [after, before] = cursor.split('~');
  /** @type {MessageList} */
  const page = { items: [], next: '' };
  show(page);
  const room = () => query.limit - page.items.length;
  /** @param {MessageList} answer */
  const take = ({ items, hint }) => Object.assign(page, { items: [...page.items, ...items], hint });
  const end = await scan.run('messages', { after, scanned: Number(before) || 0 }, () => (room() ? { ...query, limit: room() } : undefined), take, signal);
  return { ...page, next: end.after ? `${end.after}~${end.scanned}` : '', scanned: end.scanned, stopped: end.stopped };
}

/**
 * Adds up what an operation would do. It returns nothing if it is stopped.
 * @param {Scan} scan @param {Query} query @param {AbortSignal} signal
 */
export async function countMessages(scan, query, signal) {
  /** @type {Required<Tally>} */
  const total = { count: 0, ordinary: 0, undeliverable: 0, reason: '', hint: '', warnings: [], scanned: 0, next: '' };
  /** @type {Map<string, Required<Tally>['warnings'][number]>} */
  const warnings = new Map();
  /** @param {Tally} part */
  function take(part) {
    total.count += part.count;
    total.ordinary += part.ordinary ?? 0;
    total.undeliverable += part.undeliverable ?? 0;
    total.reason ||= part.reason ?? '';
    total.hint = part.hint ?? '';
    for (const warning of part.warnings ?? []) {
      const place = warning.subscription ?? warning.destination;
      warnings.set(place, { ...warning, count: warning.count + (warnings.get(place)?.count ?? 0) });
    }
  }
  const { stopped } = await scan.run('messages/count', { scanned: 0 }, () => query, take, signal);
  return stopped ? undefined : { ...total, warnings: [...warnings.values()] };
}
