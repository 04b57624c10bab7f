// This page shows a topic's messages as they are published.
/** @import { PageMaker } from '../lib/screen.js' */
/** @import { Message } from '../lib/types.js' */
/** @import { Values } from '../parts/form.js' */
import { explain, follow } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { bytes, count, counted, timeOfDay } from '../lib/format.js';
import { gateway } from '../lib/gateway.js';
import { remember } from '../lib/route.js';
import { redraw } from '../lib/screen.js';
import { checkbox, field, form, submitButton } from '../parts/form.js';
import { selectorHint } from '../parts/hint.js';
import { messageDetail, preview } from '../parts/message.js';
import { sendButton } from '../parts/send.js';
import { disclosure, flip, table } from '../parts/table.js';
import { badge, button, empty, heading, problem, quiet } from '../parts/widgets.js';

// The oldest messages are discarded beyond either bound.
const mostKept = 10_000;
const mostKeptBytes = 64 << 20;
const pageSize = 1000;
const drawInterval = 250;

/** @typedef {{ key: string, message: Message, weight: number }} Row */

const newWatch = () => ({
  end: new AbortController(), live: false, error: '', seen: 0, missed: 0, page: 0,
  rows: /** @type {Row[]} newest first */ ([]),
  paused: /** @type {Row[] | undefined} */ (undefined),
  opened: /** @type {Set<string>} */ (new Set()),
});

/** @param {Message} message */
const weigh = ({ body, destination, headers }) => headers.flat().reduce((total, text) => total + text.length, body.length + destination.length);

/** Returns as many of the first rows as may be kept. @param {Row[]} rows */
function newest(rows) {
  let weight = 0;
  const end = rows.findIndex((row, i) => {
    weight += row.weight;
    return i === mostKept || weight > mostKeptBytes;
  });
  return end < 0 ? rows : rows.slice(0, end);
}

/** @type {PageMaker} */
export function watchPage(params, left) {
  let asked = { topic: params.get('topic') ?? '', selector: params.get('selector') ?? '', retained: params.get('retained') === 'true' };
  let watch = newWatch();
  let drawing = 0;
  left.addEventListener('abort', () => watch.end.abort());

  async function start() {
    watch.end.abort();
    const own = (watch = newWatch());
    own.error = await follow('watch', { ...asked, body_bytes: 16 << 10 }, own.end.signal, (events) => {
      /** @type {Row[]} */
      const arrived = [];
      for (const { message, missed } of events) {
        if (message) arrived.push({ key: String(++own.seen), message, weight: weigh(message) });
        own.missed = missed;
      }
      own.rows = newest(arrived.reverse().concat(own.rows));
      own.live = true;
      drawing ||= setTimeout(() => {
        drawing = 0;
        redraw();
      }, drawInterval);
    }).then(() => '', explain);
    if (own.live) own.error = 'The gateway has ended this watch. Press Watch to begin another.';
    own.live = false;
    redraw();
  }

  /** @param {Values} value */
  function submit(value) {
    asked = { topic: value('topic'), selector: value('selector'), retained: !!value('retained') };
    remember(asked);
    start();
  }

  function pause() {
    watch.paused = watch.paused ? undefined : watch.rows;
    watch.page = 0;
    watch.opened.clear();
    redraw();
  }

  /** An older page would move with each new message, so turning to one pauses. @param {number} page */
  function turn(page) {
    watch.paused ??= watch.rows;
    watch.page = page;
    redraw();
  }

  /** @param {number} total */
  function pager(total) {
    const { page } = watch;
    const end = Math.min((page + 1) * pageSize, total);
    /** @param {string} text @param {boolean} possible @param {number} to */
    const step = (text, possible, to) => h('button.button.small', { type: 'button', 'aria-disabled': !possible, onclick: () => possible && turn(to) }, text);
    return total > pageSize && h('nav.pager', { 'aria-label': 'Pages' },
      h('span', null, `${count(page * pageSize + 1)} to ${count(end)} of ${count(total)}`),
      step('Newer', page > 0, page - 1),
      step('Older', end < total, page + 1));
  }

  /** Spells a topic as the watched filter is spelled. @param {Message} message */
  const topicOf = ({ destination, mqtt_topic: mqtt }) => (asked.topic.trim().startsWith('/topic/') ? destination : mqtt ?? destination);

  /** A message that is being read must not scroll away. @param {string} key */
  function toggle(key) {
    watch.paused ??= watch.rows;
    flip(watch.opened, key);
  }

  /** @param {Row[]} rows */
  const list = (rows) => table([
    {
      title: 'Body', kind: 'main',
      cell: ({ key, message }) => h('div.tagged', null,
        disclosure(preview(message), watch.opened.has(key), () => toggle(key)), message.retain && badge('Retained', 'info')),
    },
    { title: 'Topic', cell: ({ message }) => h('span.name.topic', null, topicOf(message)) },
    { title: 'Size', kind: 'number', cell: ({ message }) => bytes(message.size) },
    { title: 'Sent', kind: 'number', cell: ({ message }) => timeOfDay(message.timestamp) },
  ], rows, ({ key }) => key, ({ key, message }) => watch.opened.has(key) && messageDetail(message));

  function feed() {
    const { live, paused, seen, missed, error } = watch;
    const rows = paused ?? watch.rows;
    if (!live && !rows.length) {
      return !error && h('section.card', null,
        empty('watch', 'Name a topic', 'Either spelling works: plant/# and /topic/plant.> are both all below plant.'));
    }
    const discarded = seen - watch.rows.length;
    const first = watch.page * pageSize;
    return h('section.card', null,
      h('div.toolbar', null,
        h('div.tagged', null,
          !live ? badge('Ended') : paused ? badge('Paused', 'warn') : gateway.error ? badge('No answer', 'bad') : badge('Live', 'good'),
          quiet(counted(seen, 'message') + (discarded ? `, of which the oldest ${count(discarded)} are no longer kept` : '')),
          missed > 0 && badge(`${count(missed)} more came too fast, and were skipped`, 'warn')),
        button(paused ? 'Resume' : 'Pause', pause)),
      pager(rows.length),
      rows.length ? list(rows.slice(first, first + pageSize)) : empty('watch', 'Waiting for a message', 'What is published from now on shows here, newest first.'));
  }

  const hint = selectorHint(left);
  if (asked.topic) start();
  return {
    title: 'Watch',
    section: 'watch',
    view: () => [
      heading('Watch', 'A topic’s messages as they pass. Watching takes nothing from its subscribers.', sendButton()),
      form('card question', submit,
        field('Topic', { name: 'topic', required: true, value: asked.topic, placeholder: 'plant/# or /topic/plant.>' }),
        field('Selector', { name: 'selector', value: asked.selector, placeholder: "region = 'eu'" }),
        checkbox('Retained values too', 'retained', asked.retained),
        submitButton('Watch')),
      problem(watch.error),
      hint(asked.selector),
      feed(),
    ],
  };
}
