// This module moves, retries and purges a queue's messages, and deletes the queue.
/** @import { Destination, Outcome } from '../lib/types.js' */
/** @import { Report } from './dialog.js' */
import { explain, get, post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { counted } from '../lib/format.js';
import { href } from '../lib/route.js';
import { askToDelete, newQueueNote, previewOf, warnFirst } from './confirm.js';
import { ask } from './dialog.js';
import { field } from './form.js';
import { code } from './widgets.js';

/**
 * These stored copies, else the messages that match the selector, else all. `done` is called once they have been dealt with.
 * @typedef {{ copies?: string[], selector?: string, done?: () => void }} Choice
 */

const firstBatch = 5000;

/** @param {Destination} queue @param {Choice} choice */
function describe(queue, { copies, selector }) {
  if (copies) return [h('strong', null, counted(copies.length, 'selected message')), ' of ', code(queue.name)];
  if (selector) return [h('strong', null, 'every message that matches'), ' ', code(selector), ' in ', code(queue.name)];
  return [h('strong', null, `${queue.depth === 1 ? 'the' : 'all'} ${counted(queue.depth, 'message')}`), ' of ', code(queue.name)];
}

/**
 * Works in batches, so that it can show progress and be stopped. It processes only messages that were there when the queue was counted,
 * so it ends even while producers go on, or while retried messages come straight back.
 * @param {'move' | 'purge'} route @param {string} did
 * @param {Destination} queue @param {Choice & { to?: string }} choice @param {Report} report
 */
async function work(route, did, queue, { done: finish, ...choice }, report) {
  const most = choice.copies?.length ?? queue.depth;
  const total = { count: 0, left: 0, discarded: 0, dropped: 0 };
  const summary = () => `${did} ${counted(total.count, 'message')}`;
  // Selected copies need no mark, and the list may show some that are newer than the queue's count.
  const mark = choice.copies ? undefined : queue.mark;
  for (let [more, batch] = [true, firstBatch]; more && total.count < most;) {
    if (!report(total.count, choice.selector ? undefined : most)) return `${summary()}, and stopped.${losses(total)}`;
    const limit = Math.min(batch, most - total.count);
    /** @type {Outcome} */
    const outcome = await post(route, { queue: queue.name, ...choice, mark, limit }).catch((error) => {
      throw total.count ? new Error(`${summary()}.${losses(total)} ${explain(error)}`) : error;
    });
    total.count += outcome.count;
    total.discarded += outcome.discarded ?? 0;
    total.dropped += outcome.dropped ?? 0;
    total.left = outcome.left;
    more = outcome.count === limit;
    if (choice.selector) batch *= 2; // Each request has to scan past every message that did not match.
  }
  finish?.();
  return `${summary()}.${losses(total)}${total.left ? ` The queue still holds ${counted(total.left, 'message')}.` : ''}`;
}

/** Says what a move has destroyed. @param {Outcome} outcome */
const losses = ({ discarded, dropped }) =>
  (discarded ? ` Destroyed ${counted(discarded, 'message')} that no subscriber took.` : '')
  + (dropped ? ` The destination dropped ${counted(dropped, 'message')} to make room.` : '');

const takenStay = h('p.quiet', null, 'What a consumer holds unacknowledged stays where it is.');

/** @param {Destination} queue @param {Choice} choice */
export function move(queue, choice) {
  const warn = warnFirst('Move');
  return ask({
    title: 'Move messages',
    verb: 'Move',
    content: [
      h('p', null, 'Move ', describe(queue, choice), '.'),
      field('To', { name: 'to', required: true, placeholder: '/queue/jobs.later' }),
      takenStay,
    ],
    async run(value, report) {
      const preview = await previewOf(value('to'));
      const warning = `${newQueueNote(preview)} ${preview.warning && `${preview.warning}.`}`.trim();
      // The size of a busy queue differs at each look, which must not keep the operator from going ahead.
      warn(warning, preview.destination + warning.replace(/\d+/g, ''));
      return work('move', 'Moved', queue, { ...choice, to: value('to') }, report);
    },
  });
}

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
export const deleteQueue = (queue) => askToDelete({
  title: 'Delete the queue?',
  counted: queue,
  describe: ({ name, depth, collects }) => [
    h('p', null, 'This removes ', code(name), ' and its ', h('strong', null, counted(depth, 'message')), ' for good.'),
    collects && h('p', null, 'It stops collecting from ', code(collects), ' until a consumer subscribes to it again.'),
  ],
  recount: async () => (await get('destinations', { name: queue.name })).items[0],
  async remove(mark) {
    const { count } = await post('delete', { queue: queue.name, mark });
    location.hash = href('queues');
    return `Deleted ${queue.name} and ${counted(count, 'message')}.`;
  },
});
