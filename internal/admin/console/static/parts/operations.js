// This module moves, retries and purges a queue's messages, and deletes the queue.
/** @import { Destination } from '../lib/types.js' */
/** @import { Report } from './dialog.js' */
import { explain, post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { counted } from '../lib/format.js';
import { href } from '../lib/route.js';
import { ask } from './dialog.js';
import { field } from './form.js';
import { code } from './widgets.js';

/** The messages with these ids, else those that match the selector, else all. @typedef {{ ids?: string[], selector?: string }} Choice */

const firstBatch = 5000;

/** @param {Destination} queue @param {Choice} choice */
function describe(queue, { ids, selector }) {
  if (ids) return [h('strong', null, counted(ids.length, 'selected message')), ' of ', code(queue.name)];
  if (selector) return [h('strong', null, 'every message that matches'), ' ', code(selector), ' in ', code(queue.name)];
  return [h('strong', null, `${queue.depth === 1 ? 'the' : 'all'} ${counted(queue.depth, 'message')}`), ' of ', code(queue.name)];
}

/**
 * Works in batches, so that it can show progress and be stopped. It processes no more messages than the operator was shown,
 * so it ends even while producers go on, or while retried messages come straight back.
 * @param {'move' | 'purge'} route @param {string} did
 * @param {Destination} queue @param {Choice & { to?: string }} choice @param {Report} report
 */
async function work(route, did, queue, choice, report) {
  const most = choice.ids?.length ?? queue.depth;
  let [done, left, batch] = [0, 0, firstBatch];
  for (let more = true; more && done < most;) {
    if (!report(done, choice.selector ? undefined : most)) return `${did} ${counted(done, 'message')}, and stopped.`;
    const limit = Math.min(batch, most - done);
    const outcome = await post(route, { queue: queue.name, ...choice, limit }).catch((error) => {
      throw done ? new Error(`${did} ${counted(done, 'message')}. ${explain(error)}`) : error;
    });
    [done, left, more] = [done + outcome.count, outcome.left, outcome.count === limit];
    if (choice.selector) batch *= 2; // Each request has to scan past every message that did not match.
  }
  return `${did} ${counted(done, 'message')}.${left ? ` The queue still holds ${counted(left, 'message')}.` : ''}`;
}

const takenStay = h('p.quiet', null, 'What a consumer holds unacknowledged stays where it is.');

/** @param {Destination} queue @param {Choice} choice */
export const move = (queue, choice) => ask({
  title: 'Move messages',
  verb: 'Move',
  content: [
    h('p', null, 'Move ', describe(queue, choice), '.'),
    field('To', { name: 'to', required: true, placeholder: '/queue/jobs.later' }),
    takenStay,
  ],
  run: (value, report) => work('move', 'Moved', queue, { ...choice, to: value('to') }, report),
});

/** @param {Destination} queue @param {Choice} choice */
export const retry = (queue, choice) => ask({
  title: 'Retry dead letters',
  verb: 'Retry',
  content: [h('p', null, 'Send ', describe(queue, choice), ' back, each to the destination that it came from.'), takenStay],
  run: (_, report) => work('move', 'Retried', queue, choice, report),
});

/** @param {Destination} queue @param {Choice} choice */
export const purge = (queue, choice) => ask({
  title: 'Purge messages?',
  verb: 'Purge',
  destroys: true,
  content: [h('p', null, 'This removes ', describe(queue, choice), ' for good.'), takenStay],
  run: (_, report) => work('purge', 'Purged', queue, choice, report),
});

/** @param {Destination} queue */
export const deleteQueue = (queue) => ask({
  title: 'Delete the queue?',
  verb: 'Delete',
  destroys: true,
  content: [
    h('p', null, 'This removes ', code(queue.name), ' and its ', h('strong', null, counted(queue.depth, 'message')), ' for good.'),
    queue.collects && h('p', null, 'It stops collecting from ', code(queue.collects), ' until a consumer subscribes to it again.'),
  ],
  async run() {
    const { count } = await post('delete', { queue: queue.name });
    location.hash = href('queues');
    return `Deleted ${queue.name} and ${counted(count, 'message')}.`;
  },
});
