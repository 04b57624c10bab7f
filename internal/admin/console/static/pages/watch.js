// This page shows a topic's messages as they are published.
/** @import { PageMaker } from '../lib/screen.js' */
/** @import { Message } from '../lib/types.js' */
/** @import { Values } from '../parts/form.js' */
import { explain, follow } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { bytes, count, counted, timeOfDay } from '../lib/format.js';
import { remember } from '../lib/route.js';
import { redraw } from '../lib/screen.js';
import { shorten } from '../lib/text.js';
import { checkbox, field, form, submitButton } from '../parts/form.js';
import { messageDetail, preview } from '../parts/message.js';
import { sendButton } from '../parts/send.js';
import { disclosure, flip, table } from '../parts/table.js';
import { badge, button, empty, heading, problem, quiet } from '../parts/widgets.js';
import { pathOf } from './destinations.js';

const mostKept = 50;
const drawInterval = 250;

/** @typedef {{ key: string, message: Message }} Row */

const newWatch = () => ({
  end: new AbortController(), live: false, error: '', seen: 0, missed: 0,
  rows: /** @type {Row[]} */ ([]),
  paused: /** @type {Row[] | undefined} */ (undefined),
  opened: /** @type {Set<string>} */ (new Set()),
});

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
      for (const { message, missed } of events) {
        if (message) own.rows = [{ key: String(++own.seen), message }, ...own.rows.slice(0, mostKept - 1)];
        own.missed = missed;
      }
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
    watch.opened.clear();
    redraw();
  }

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
    { title: 'Topic', cell: ({ message }) => shorten(pathOf(message.destination), 48) },
    { title: 'Size', kind: 'number', cell: ({ message }) => bytes(message.size) },
    { title: 'Sent', kind: 'number', cell: ({ message }) => timeOfDay(message.timestamp) },
  ], rows, ({ key }) => key, ({ key, message }) => watch.opened.has(key) && messageDetail(message));

  function feed() {
    const { live, paused, seen, missed, error } = watch;
    const rows = paused ?? watch.rows;
    if (!live && !rows.length) {
      return !error && h('section.card', null,
        empty('watch', 'Name a topic', 'Wildcards work: /topic/plant.> is all below plant, and /topic/> is every topic.'));
    }
    return h('section.card', null,
      h('div.toolbar', null,
        h('div.tagged', null,
          !live ? badge('Ended') : paused ? badge('Paused', 'warn') : badge('Live', 'good'),
          quiet(counted(seen, 'message') + (missed ? `, ${count(missed)} skipped` : ''))),
        button(paused ? 'Resume' : 'Pause', pause)),
      rows.length ? list(rows) : empty('watch', 'Waiting for a message', 'What is published from now on shows here, newest first.'));
  }

  if (asked.topic) start();
  return {
    title: 'Watch',
    section: 'watch',
    view: () => [
      heading('Watch', 'A topic’s messages as they pass. Watching takes nothing from its subscribers.', sendButton()),
      form('card question', submit,
        field('Topic', { name: 'topic', required: true, value: asked.topic, placeholder: '/topic/plant.>' }),
        field('Selector', { name: 'selector', value: asked.selector, placeholder: "region = 'eu'" }),
        checkbox('Retained values too', 'retained', asked.retained),
        submitButton('Watch')),
      problem(watch.error),
      feed(),
    ],
  };
}
