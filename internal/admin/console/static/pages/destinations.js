// These pages list the queues and the topics.
/** @import { PageMaker } from '../lib/screen.js' */
/** @import { Destination } from '../lib/types.js' */
/** @import { Column, Order } from '../parts/table.js' */
import { h } from '../lib/dom.js';
import { age, count, counted, rate } from '../lib/format.js';
import { isAdmin } from '../lib/gateway.js';
import { shorten } from '../lib/text.js';
import { sinceStart } from '../parts/counted.js';
import { Listing } from '../parts/listing.js';
import { sendButton } from '../parts/send.js';
import { suggestion } from '../parts/suggestion.js';
import { table } from '../parts/table.js';
import { badge, destinationLink, empty, figure, heading, quiet } from '../parts/widgets.js';

/** @param {string} name */
export const pathOf = (name) => name.replace(/^\/(queue|topic)\//, '') || name;

/** @param {Destination} d */
export const badges = (d) => [
  d.dead_letters && badge('Dead letters', d.depth ? 'warn' : undefined),
  !!d.consumer_queues?.length && badge(`Virtual · ${counted(d.consumer_queues.length, 'queue')}`, 'info'),
  d.name.startsWith('/queue/$bridge.') ? badge('For a link') : d.depth > 0 && !d.consumers && !d.dead_letters && badge('No consumer', 'warn'),
];

/** @param {Destination} d */
export function consumers({ consumers: direct, remote_consumers: remote, group_consumers: grouped }) {
  if (grouped && !direct) return [count(grouped), h('small', null, ' in groups')];
  return [
    figure(direct - remote),
    remote > 0 && h('small', null, ` + ${count(remote)} remote`),
    !!grouped && h('small', null, ` + ${count(grouped)} in groups`),
  ];
}

/** @param {{ oldest?: number }} backlog */
export const oldest = (backlog) => (backlog.oldest ? age(backlog.oldest) : quiet('–'));

/** @param {{ rate?: number }} backlog */
export const arrivals = (backlog) => (backlog.rate ? rate(backlog.rate) : quiet('–'));

export const queueFootnote = () => sinceStart('Enqueued, dequeued, expired and dropped count', 'since the queue was made');

export const topicFootnote = () => sinceStart('Enqueued and dequeued count', 'since the topic was last listed');

/** @param {string} title @returns {Column<Destination>} */
const nameColumn = (title) => ({ title, kind: 'main', sort: 'name', cell: (d) => h('div.tagged', null, destinationLink(d.name, shorten(pathOf(d.name), 200)), badges(d)) });

/** @param {Destination[]} queues @param {Order} [order] */
export const queueTable = (queues, order) => table([
  nameColumn('Queue'),
  { title: 'Depth', kind: 'number', sort: 'depth', cell: (d) => h('strong', null, figure(d.depth)) },
  { title: 'Oldest', kind: 'number', sort: 'age', cell: oldest },
  { title: 'Rate in', kind: 'number', sort: 'rate', cell: arrivals },
  { title: 'Consumers', kind: 'number', cell: consumers },
  { title: 'Enqueued', kind: 'number', cell: (d) => figure(d.enqueued) },
  { title: 'Dequeued', kind: 'number', cell: (d) => figure(d.dequeued) },
  { title: 'Expired', kind: 'number', cell: (d) => figure(d.expired) },
  { title: 'Dropped', kind: 'number', cell: (d) => figure(d.dropped) },
], queues, (d) => d.name, undefined, order);

/** @param {Destination[]} topics @param {Order} order */
const topicTable = (topics, order) => table([
  nameColumn('Topic'),
  { title: 'Consumers', kind: 'number', cell: consumers },
  { title: 'Enqueued', kind: 'number', cell: (d) => figure(d.enqueued) },
  { title: 'Dequeued', kind: 'number', cell: (d) => figure(d.dequeued) },
], topics, (d) => d.name, undefined, order);

/** @type {PageMaker} */
export function queuesPage(params, left) {
  /** @type {Listing<Destination>} */
  const listing = new Listing('destinations', { kind: 'queue' }, params, left);
  return {
    title: 'Queues',
    section: 'queues',
    refresh: listing.refresh,
    view: () => [
      heading('Queues', 'A queue keeps each message until one consumer acknowledges it.', isAdmin() && sendButton()),
      listing.view('Search queues', (queues) => queueTable(queues, listing.order('name')), () => empty('queue', 'No queues yet',
        'A queue is made by its first message or consumer.', suggestion('pub', '/queue/jobs hello'))),
      queueFootnote(),
    ],
  };
}

/** @type {PageMaker} */
export function topicsPage(params, left) {
  /** @type {Listing<Destination>} */
  const listing = new Listing('destinations', { kind: 'topic' }, params, left);
  return {
    title: 'Topics',
    section: 'topics',
    refresh: listing.refresh,
    view: () => [
      heading('Topics', 'Those with a subscriber or a recent message. Dequeued counts every copy.', isAdmin() && sendButton()),
      listing.view('Search topics', (topics) => topicTable(topics, listing.order('name')), () => empty('topic', 'No topics yet',
        'A topic shows here once it is subscribed or published to.', suggestion('pub', '/topic/plant.7.temp 21.5'))),
      topicFootnote(),
    ],
  };
}
