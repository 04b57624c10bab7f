// This page lists the delayed and repeating messages, and cancels them.
/** @import { PageMaker } from '../lib/screen.js' */
/** @import { Scheduled } from '../lib/types.js' */
/** @import { Values } from '../parts/form.js' */
import { post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { bytes, count, counted, duration, moment } from '../lib/format.js';
import { isAdmin, now } from '../lib/gateway.js';
import { href } from '../lib/route.js';
import { redraw } from '../lib/screen.js';
import { ask } from '../parts/dialog.js';
import { field, form } from '../parts/form.js';
import { selectorHint } from '../parts/hint.js';
import { Listing } from '../parts/listing.js';
import { table } from '../parts/table.js';
import { button, code, destinationLink, empty, heading, quiet } from '../parts/widgets.js';

/** A JMS message that was sent to several destinations has the same id at each. @param {Scheduled} message */
const keyOf = ({ id, destination }) => `${id} ${destination}`;

/** Formats a period exactly, which `duration` does not. @param {number} milliseconds */
function period(milliseconds) {
  /** @type {[number, string][]} */
  const units = [[86_400_000, 'd'], [3_600_000, 'h'], [60_000, 'min'], [1000, 's']];
  const [size, unit] = units.find(([each]) => milliseconds >= each && milliseconds % each === 0) ?? [1, 'ms'];
  return `${count(milliseconds / size)} ${unit}`;
}

/** @param {Scheduled} message */
function repetition({ cron, repeats, period: between }) {
  const more = repeats !== 0 && `every ${period(between)}, ${repeats < 0 ? 'without end' : counted(repeats, 'more time')}`;
  if (cron) return ['cron ', code(cron), more && `, and ${more}`];
  return more || quiet('once');
}

/** @param {Scheduled} message */
const nextTime = ({ due }) => [h('div', null, due > now() ? `in ${duration(due - now())}` : 'due now'), h('small', null, moment(due))];

/** @param {Scheduled[]} messages */
const cancel = (messages) => ask({
  title: `Remove ${counted(messages.length, 'scheduled message')}?`,
  verb: 'Remove',
  destroys: true,
  content: [
    h('p', null, 'This removes the following from the schedule for good, with any repeats. What has been published already stays.'),
    h('ul.subscriptions', null, messages.map((m) => h('li', null, code(m.destination), ' ', repetition(m), h('div', null, h('small', null, m.id))))),
  ],
  async run() {
    const outcome = await post('scheduled/cancel', { items: messages.map(({ id, destination }) => ({ id, destination })) });
    const gone = messages.length - outcome.count;
    return `Cancelled ${counted(outcome.count, 'scheduled message')}.${gone > 0 ? ` Another ${count(gone)} had been published or cancelled already.` : ''}`;
  },
});

/** @type {PageMaker} */
export function scheduledPage(params, left) {
  const filter = { destination: params.get('destination') ?? '', selector: params.get('selector') ?? '' };
  /** @type {Listing<Scheduled>} */
  const listing = new Listing('scheduled', filter, params, left);
  const hint = selectorHint(left);
  /** @type {Set<string>} */
  const ticked = new Set();

  /** @param {Values} value */
  function submit(value) {
    location.hash = href('scheduled', { destination: value('destination').trim(), selector: value('selector').trim() });
  }

  /** @param {string} label @param {Scheduled[]} messages */
  function tick(label, messages) {
    const some = messages.filter((m) => ticked.has(keyOf(m))).length;
    const all = some === messages.length;
    const onchange = () => {
      for (const m of messages) ticked[all ? 'delete' : 'add'](keyOf(m));
      redraw();
    };
    return h('input', { type: 'checkbox', 'aria-label': label, checked: all, indeterminate: some > 0 && !all, onchange });
  }

  /** Only the ticked messages that are in view count as selected. @param {Scheduled[]} messages */
  function list(messages) {
    const selected = messages.filter((m) => ticked.has(keyOf(m)));
    return [
      // The button is always there, so that ticking a row does not move the rows.
      isAdmin() && h('div.inset', null, h('button.button.small', {
        type: 'button', 'aria-disabled': !selected.length, onclick: () => selected.length > 0 && cancel(selected),
      }, `Cancel ${count(selected.length)} selected`)),
      table([
        isAdmin() && { title: 'Select', kind: 'tick', head: tick('Select this page', messages), cell: (m) => tick(`Select message ${m.id}`, [m]) },
        {
          title: 'Destination', kind: 'main',
          cell: (m) => [h('div.tagged', null, destinationLink(m.destination), m.mqtt_topic && h('span.quiet.name', null, m.mqtt_topic)), h('small', null, m.id)],
        },
        { title: 'Next', cell: nextTime },
        { title: 'Repeats', cell: (m) => h('span.wraps', null, repetition(m)) },
        messages.some((m) => m.user) && { title: 'User', cell: (m) => h('span.wraps.name', null, m.user) },
        { title: 'Size', kind: 'number', cell: (m) => bytes(m.size) },
        isAdmin() && { title: 'Actions', kind: 'controls', cell: (m) => button('Cancel', () => cancel([m]), 'small danger') },
      ], messages, keyOf),
    ];
  }

  const none = () => (filter.destination || filter.selector
    ? empty('search', 'Nothing matches', h('a', { href: href('scheduled') }, 'Show all scheduled messages'))
    : empty('schedule', 'Nothing is scheduled', ['A message waits here if it has a header such as ', code('AMQ_SCHEDULED_DELAY'), ' or ', code('AMQ_SCHEDULED_CRON'), '.']));

  return {
    title: 'Scheduled messages',
    section: 'scheduled',
    refresh: listing.refresh,
    view: () => [
      heading('Scheduled messages', 'Delayed and repeating messages, in the order in which they are due.'),
      form('card question', submit,
        field('Destination', { name: 'destination', value: filter.destination, placeholder: '/queue/jobs.> or plant/#' }),
        isAdmin() && field('Selector', { name: 'selector', value: filter.selector, placeholder: "region = 'eu'" }),
        h('button.button', { type: 'submit' }, 'Filter')),
      hint(filter.selector),
      listing.view('Search by destination, id or user', list, none),
    ],
  };
}
