// This module shows a queue's messages, a page at a time.
// A page does not change until it is reloaded, so that the operator can read and select its messages.
/** @import { Destination, Message, MessageList, QueuedMessage } from '../lib/types.js' */
/** @import { Filter } from './operations.js' */
import { explain, get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { age, bytes, count, moment } from '../lib/format.js';
import { currentRoute } from '../lib/route.js';
import { redraw } from '../lib/screen.js';
import { shorten } from '../lib/text.js';
import { toast } from './dialog.js';
import { form, verbatim } from './form.js';
import { Freshness } from './freshness.js';
import { hintNote } from './hint.js';
import { icon } from './icons.js';
import { Pager } from './listing.js';
import { messageDetail, preview } from './message.js';
import { move, purge, retry } from './operations.js';
import { countMessages, findMessages, Scan, share } from './scan.js';
import { disclosure, flip, table } from './table.js';
import { badge, button, card, destinationLink, empty, quiet } from './widgets.js';

const pageSize = 25;

/** @param {QueuedMessage} message */
const origin = ({ dead_letter: failure }) =>
  (failure ? h('span.wraps.narrow', null, destinationLink(failure.origin, shorten(failure.origin, 60))) : quiet('–'));

/** @param {QueuedMessage} message */
const cause = ({ dead_letter: failure }) =>
  (failure ? h('span.wraps.narrow', null, shorten(failure.cause, 120) || quiet('not given')) : quiet('not a dead letter'));

/** @param {string} name @param {string} label @param {string} placeholder @param {string} value */
const searchField = (name, label, placeholder, value) =>
  h('label.search', null, icon('search'), h('input', { ...verbatim, type: 'search', name, 'aria-label': label, placeholder, value }));

/** @param {string} name @param {AbortSignal} left */
export function queueBrowser(name, left) {
  const { params } = currentRoute();
  let filter = { body: params.get('body') ?? '', selector: params.get('selector') ?? '' };
  const isFiltered = () => !!(filter.body || filter.selector);
  const [searching, counting] = [new Scan(), new Scan()];
  const freshness = new Freshness(name);
  /** @type {Pager<QueuedMessage, MessageList>} */
  const pager = new Pager((after, signal) => freshness.read(() => {
    const query = { queue: name, ...filter, limit: pageSize, after };
    if (!isFiltered()) return get('messages', query, signal);
    return findMessages(searching, query, signal, (page) => Object.assign(pager, { value: page, error: '' }));
  }, signal), left);
  /** @type {Set<string>} the selected copies, which stay selected on other pages and after a reload */
  const ticked = new Set();
  /** @type {Set<string>} */
  const opened = new Set();

  /** @param {QueuedMessage} message @returns {Promise<Message>} */
  async function whole({ copy, size }) {
    const { items } = await get('messages', { queue: name, copy, after: pager.after?.split('~')[0], body_bytes: size });
    if (!items.length) throw new Error('the message has left the queue');
    return items[0];
  }

  /** @param {string} label @param {QueuedMessage[]} messages */
  function tick(label, messages) {
    const some = messages.filter(({ copy }) => ticked.has(copy)).length;
    const onchange = () => {
      for (const { copy } of messages) ticked[some === messages.length ? 'delete' : 'add'](copy);
      redraw();
    };
    return h('input', { type: 'checkbox', 'aria-label': label, checked: some === messages.length, indeterminate: some > 0 && some < messages.length, onchange });
  }

  const hasDeadLetters = () => !!pager.value?.items.some((m) => m.dead_letter);

  /** @param {QueuedMessage[]} messages */
  const list = (messages) => table([
    { title: 'Select', kind: 'tick', head: tick('Select this page', messages), cell: (m) => tick(`Select message ${m.id}`, [m]) },
    { title: 'Body', kind: 'main', cell: (m) => disclosure(preview(m), opened.has(m.copy), () => flip(opened, m.copy)) },
    hasDeadLetters() && { title: 'Origin', cell: origin },
    hasDeadLetters() && { title: 'Cause', cell: cause },
    { title: 'State', cell: (m) => (m.unacknowledged ? badge('Unacknowledged', 'info') : badge('Waiting')) },
    { title: 'Size', kind: 'number', cell: (m) => bytes(m.size) },
    { title: 'Age', kind: 'number', cell: (m) => h('span', { title: moment(m.timestamp) }, age(m.timestamp)) },
  ], messages, (m) => m.copy, (m) => opened.has(m.copy) && messageDetail(m, () => whole(m)));

  /** Claims that nothing matches only once the search has got to the end of the queue. */
  function unmatched() {
    if (searching.running || pager.value?.stopped || pager.error) return undefined;
    return empty('search', pager.after ? 'No further message matches' : 'No message matches',
      'The first field searches bodies for text, and a selector tests headers. Change them, or clear them and reload.');
  }

  const none = () => empty('queue', 'The queue is empty', 'Send a message, and it shows here until a consumer acknowledges it.');

  /** @param {Destination} queue */
  function searchState(queue) {
    const { scanned = 0, stopped, next } = pager.value ?? {};
    if (searching.running) return searching.view(queue.depth, 'searched');
    if (!isFiltered() || pager.error || !pager.value) return undefined;
    const state = `${share(scanned, next || stopped ? queue.depth : scanned, 'searched')}.`;
    return h('p.scan.quiet', { role: 'status' }, stopped ? `Stopped with ${state}` : state, next && ' The next page searches on.');
  }

  function untick() {
    ticked.clear();
    redraw();
  }

  /**
   * Has the gateway count what a filter or a retry would touch, so that the dialog can say so.
   * @param {typeof move} operation @param {Destination} shown @param {Filter} chosen
   */
  async function confirm(operation, shown, chosen) {
    const done = chosen.copies && untick;
    if (operation !== retry && !chosen.selector && !chosen.body) return operation(shown, { ...chosen, done });
    /** @type {{ items: Destination[] }} */
    const { items: [queue = shown] } = await get('destinations', { name }, left);
    const { copies, ...conditions } = chosen;
    const query = { queue: name, ...conditions, copy: copies, mark: queue.mark, retry: operation === retry };
    const tally = await countMessages(counting, query, left);
    return tally && operation(queue, { ...chosen, tally, done });
  }

  /** @param {Destination} queue */
  function operations(queue) {
    const copies = [...ticked];
    /** @type {[Filter, string]} */
    const [chosen, which] = copies.length ? [{ copies }, `${count(copies.length)} selected`] : isFiltered() ? [filter, 'matching'] : [{}, 'all'];
    /** @param {typeof move} operation */
    const start = (operation) => () => confirm(operation, queue, chosen).then(() => pager.load(), (error) => left.aborted || toast(explain(error)));
    return h('div.actions', null,
      (queue.dead_letters || hasDeadLetters()) && button(`Retry ${which}`, start(retry)),
      button(`Move ${which}`, start(move)),
      button(`Purge ${which}`, start(purge), 'danger'),
      copies.length > 0 && button('Clear selection', untick));
  }

  return {
    reload: () => pager.load(),

    /** Loads the first page, and again if the queue has filled or emptied since. @param {Destination} queue */
    follow(queue) {
      freshness.follow(queue);
      const shown = pager.value?.items.length;
      const outdated = shown ? !queue.depth && !opened.size : queue.depth > 0 && !isFiltered() && !pager.after;
      if (shown === undefined || outdated) pager.refresh();
    },

    /** @param {Destination} queue */
    view: (queue) => card('Messages',
      h('div.toolbar', null,
        form('filter messages', (value) => {
          filter = { body: value('body').trim(), selector: value('selector').trim() };
          counting.stop();
          pager.restart(filter);
        },
        searchField('body', 'Text in the body', 'Text in the body', filter.body),
        searchField('selector', 'Selector', "Selector, such as region = 'eu'", filter.selector),
        h('button.button', { type: 'submit' }, pager.busy && pager.value ? 'Reading…' : 'Reload')),
        queue.depth > 0 && operations(queue)),
      !searching.running && freshness.view(() => pager.load()),
      hintNote(pager.value?.hint),
      counting.view(queue.depth, 'counted') || searchState(queue),
      isFiltered() ? pager.view(list, unmatched, unmatched) : pager.view(list, none)),
  };
}
