// This module shows a queue's messages, a page at a time.
// A page does not change until it is reloaded, so that the operator can read and select its messages.
/** @import { Destination, Message, QueuedMessage } from '../lib/types.js' */
/** @import { Choice } from './operations.js' */
import { get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { age, bytes, count, moment } from '../lib/format.js';
import { redraw } from '../lib/screen.js';
import { form, verbatim } from './form.js';
import { icon } from './icons.js';
import { Pager } from './listing.js';
import { messageDetail, preview } from './message.js';
import { move, purge, retry } from './operations.js';
import { disclosure, flip, table } from './table.js';
import { badge, button, card, empty } from './widgets.js';

/** @param {string} name @param {AbortSignal} left */
export function queueBrowser(name, left) {
  let selector = '';
  /** @type {Pager<QueuedMessage>} */
  const pager = new Pager('messages', () => ({ queue: name, selector, limit: 25 }), left);
  /** @type {Set<string>} the selected copies, which stay selected on other pages and after a reload */
  const ticked = new Set();
  /** @type {Set<string>} */
  const opened = new Set();

  /** @param {QueuedMessage} message @returns {Promise<Message>} */
  async function whole({ copy, size }) {
    const { items } = await get('messages', { queue: name, copy, after: pager.after, body_bytes: size });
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

  /** @param {QueuedMessage[]} messages */
  const list = (messages) => table([
    { title: 'Select', kind: 'tick', head: tick('Select this page', messages), cell: (m) => tick(`Select message ${m.id}`, [m]) },
    { title: 'Body', kind: 'main', cell: (m) => disclosure(preview(m), opened.has(m.copy), () => flip(opened, m.copy)) },
    { title: 'State', cell: (m) => (m.unacknowledged ? badge('Unacknowledged', 'info') : badge('Waiting')) },
    { title: 'Size', kind: 'number', cell: (m) => bytes(m.size) },
    { title: 'Age', kind: 'number', cell: (m) => h('span', { title: moment(m.timestamp) }, age(m.timestamp)) },
  ], messages, (m) => m.copy, (m) => opened.has(m.copy) && messageDetail(m, () => whole(m)));

  const none = () => (selector
    ? empty('search', 'No message matches', 'A selector tests headers, not the body. Change it, or clear it and reload.')
    : empty('queue', 'The queue is empty', 'Send a message, and it shows here until a consumer acknowledges it.'));

  function untick() {
    ticked.clear();
    redraw();
  }

  /** @param {Destination} queue */
  function operations(queue) {
    const copies = [...ticked];
    /** @type {[Choice, string]} */
    const [choice, which] = copies.length ? [{ copies, done: untick }, `${count(copies.length)} selected`] : selector ? [{ selector }, 'matching'] : [{}, 'all'];
    /** @param {typeof move} operation */
    const start = (operation) => () => operation(queue, choice).then(() => pager.load());
    return h('div.actions', null,
      queue.dead_letters && button(`Retry ${which}`, start(retry)),
      button(`Move ${which}`, start(move)),
      button(`Purge ${which}`, start(purge), 'danger'),
      copies.length > 0 && button('Clear selection', untick));
  }

  return {
    reload: () => pager.load(),

    /** Loads the first page, and again if the queue has filled or emptied since. @param {Destination} queue */
    follow(queue) {
      const shown = pager.value?.items.length;
      const outdated = shown ? !queue.depth && !opened.size : queue.depth > 0 && !selector && !pager.after;
      if (shown === undefined || outdated) pager.refresh();
    },

    /** @param {Destination} queue */
    view: (queue) => card('Messages',
      h('div.toolbar', null,
        form('filter', (value) => {
          selector = value('selector').trim();
          pager.restart();
        },
        h('label.search', null, icon('search'),
          h('input', { ...verbatim, type: 'search', name: 'selector', 'aria-label': 'Selector', placeholder: "Selector, such as region = 'eu'" })),
        h('button.button', { type: 'submit' }, pager.busy && pager.value ? 'Reading…' : 'Reload')),
        queue.depth > 0 && operations(queue)),
      pager.view(list, none)),
  };
}
