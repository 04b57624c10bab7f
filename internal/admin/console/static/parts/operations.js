// This module moves, retries and purges a queue's messages, and deletes the queue.
/** @import { Destination, Outcome, Preview, Tally } from '../lib/types.js' */
/** @import { Report } from './dialog.js' */
import { explain, get, PartialError, post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { counted } from '../lib/format.js';
import { href } from '../lib/route.js';
import { askToDelete, newQueueNote, previewOf, warnFirst } from './confirm.js';
import { ask } from './dialog.js';
import { field } from './form.js';
import { caution, hintNote } from './hint.js';
import { code } from './widgets.js';

/**
 * A Filter picks these stored copies, else the messages that match the selector and contain the body's text, else all.
 * @typedef {{ copies?: string[], selector?: string, body?: string }} Filter
 */

/**
 * A Choice is the messages that an operation is for. `tally` is the gateway's count of them, which a filter and a retry need.
 * `done` is called once they have been dealt with.
 * @typedef {Filter & { tally?: Required<Tally>, done?: () => void }} Choice
 */

/** One request deals with at most `batch` messages, and looks at no more than `stride`. */
const [batch, stride] = [5000, 20_000];

const mostWarnings = 5;

/** @param {Destination} queue @param {Choice} choice @param {string} [noun] */
function describe(queue, { copies, selector, body, tally }, noun = 'message') {
  const total = tally?.count ?? copies?.length ?? queue.depth;
  if (copies) return [h('strong', null, counted(total, `selected ${noun}`)), ' of ', code(queue.name)];
  const article = total === 1 || selector || body ? 'the' : 'all';
  return [
    h('strong', null, `${article} ${counted(total, noun)}`), ' of ', code(queue.name),
    selector && [' matching ', code(selector)],
    body && [selector ? ' and containing ' : ' containing ', code(body)],
  ];
}

/**
 * Works in batches, so that it can show progress and be stopped. It processes only messages that were there when the queue was counted,
 * so it ends even while producers go on, or while retried messages come straight back.
 * @param {'move' | 'purge'} route @param {string} did
 * @param {Destination} queue @param {Choice & { to?: string }} choice @param {Report} report
 */
async function work(route, did, queue, { done: finish, tally, ...choice }, report) {
  const most = tally?.count ?? choice.copies?.length ?? queue.depth;
  const total = { count: 0, left: queue.depth, discarded: 0, dropped: 0 };
  let undeliverable = 0;
  const summary = () => `${did} ${counted(total.count, 'message')}`;
  /** @param {{ count: number, discarded?: number, dropped?: number }} part */
  function add(part) {
    total.count += part.count;
    total.discarded += part.discarded ?? 0;
    total.dropped += part.dropped ?? 0;
  }
  // Selected copies need no mark, and the list may show some that are newer than the queue's count.
  const mark = choice.copies ? undefined : queue.mark;
  /** @type {string | undefined} */
  let after = '';
  while (after !== undefined && total.count < most) {
    if (!report(total.count, most)) return `${summary()}, and stopped.${losses(total)}`;
    const limit = Math.min(batch, most - total.count);
    /** @type {Outcome} */
    const outcome = await post(route, { queue: queue.name, ...choice, mark, limit, after, scan: stride }).catch((error) => {
      if (error instanceof PartialError) add(error.done);
      throw total.count ? new Error(`${summary()}.${losses(total)} ${explain(error)}`) : error;
    });
    add(outcome);
    total.left = outcome.left;
    undeliverable += outcome.undeliverable ?? 0;
    after = outcome.next;
  }
  finish?.();
  // The work ends at the last message that it is for, so only the tally has seen those behind it.
  const passedOver = leftBehind(tally?.ordinary ?? 0, Math.max(undeliverable, tally?.undeliverable ?? 0));
  const rest = total.left ? ` The queue still holds ${counted(total.left, 'message')}.` : '';
  return `${summary()}.${losses(total)}${passedOver && ` Left ${passedOver}.`}${rest}`;
}

/** This names what a retry does not touch. @param {number} ordinary @param {number} undeliverable */
const leftBehind = (ordinary, undeliverable) => [
  ordinary && counted(ordinary, 'ordinary message'),
  undeliverable && `${counted(undeliverable, 'dead letter')} that cannot go back`,
].filter(Boolean).join(' and ');

/** This says what a move has destroyed. @param {Outcome} outcome */
const losses = ({ discarded, dropped }) =>
  (discarded ? ` Destroyed ${counted(discarded, 'message')} that no subscriber took.` : '')
  + (dropped ? ` The destination dropped ${counted(dropped, 'message')} to make room.` : '');

/** @param {Preview} preview */
const warningOf = (preview) => `${newQueueNote(preview)} ${preview.warning && `${preview.warning}.`}`.trim();

const takenStay = h('p.quiet', null, 'What a consumer holds unacknowledged stays where it is.');

/** @param {Destination} queue @param {Choice} choice */
export function move(queue, choice) {
  const warn = warnFirst('Move');
  return ask({
    title: 'Move messages',
    verb: 'Move',
    content: [
      h('p', null, 'Move ', describe(queue, choice), '.'),
      hintNote(choice.tally?.hint),
      field('To', { name: 'to', required: true, placeholder: '/queue/jobs.later' }),
      takenStay,
    ],
    async run(value, report) {
      const preview = await previewOf(value('to'), 'move');
      const warning = warningOf(preview);
      // The size of a busy queue differs at each look, which must not keep the operator from going ahead.
      warn(warning, preview.destination + warning.replace(/\d+/g, ''));
      return work('move', 'Moved', queue, { ...choice, to: value('to') }, report);
    },
  });
}

/** This says what a retry would make, destroy and leave. @param {Required<Tally>} tally */
function retryNotes({ warnings, ordinary, undeliverable, reason }) {
  const worstFirst = warnings.toSorted((a, b) => Number(!a.warning) - Number(!b.warning) || b.count - a.count);
  const unlisted = warnings.length - mostWarnings;
  const passedOver = leftBehind(ordinary, undeliverable);
  return [
    worstFirst.slice(0, mostWarnings).map((w) => caution(`${counted(w.count, 'message')}: ${warningOf(w)}`)),
    unlisted > 0 && caution(`There are warnings for ${counted(unlisted, 'more destination')}.`),
    passedOver && h('p', null, `This leaves ${passedOver} in the queue.`, reason && ` ${explain(reason)}`),
  ];
}

/** @param {Destination} queue @param {Choice} choice */
export const retry = (queue, choice) => ask({
  title: 'Retry dead letters',
  verb: 'Retry',
  destroys: choice.tally?.warnings.some(({ warning }) => warning),
  content: [
    h('p', null, 'Send ', describe(queue, choice, 'dead letter'), ' back, each to the destination that it came from.'),
    hintNote(choice.tally?.hint),
    choice.tally && retryNotes(choice.tally),
    takenStay,
  ],
  run: (_, report) => work('move', 'Retried', queue, choice, report),
});

/** @param {Destination} queue @param {Choice} choice */
export const purge = (queue, choice) => ask({
  title: 'Purge messages?',
  verb: 'Purge',
  destroys: true,
  content: [h('p', null, 'This removes ', describe(queue, choice), ' for good.'), hintNote(choice.tally?.hint), takenStay],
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
