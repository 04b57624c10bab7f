// This page shows one queue or topic.
/** @import { PageMaker } from '../lib/screen.js' */
/** @import { Destination } from '../lib/types.js' */
import { get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { bytes, count, rate } from '../lib/format.js';
import { isAdmin } from '../lib/gateway.js';
import { Resource } from '../lib/resource.js';
import { href } from '../lib/route.js';
import { History } from '../lib/series.js';
import { queueBrowser } from '../parts/browser.js';
import { chart } from '../parts/chart.js';
import { icon } from '../parts/icons.js';
import { deleteQueue } from '../parts/operations.js';
import { sendButton } from '../parts/send.js';
import { button, card, destinationLink, empty, figure, heading, loading, problem, stats } from '../parts/widgets.js';
import { badges, consumers, oldest, pathOf, queueFootnote, queueTable, topicFootnote } from './destinations.js';

// Each costs a request a second.
const mostConsumerQueues = 20;

/** @param {Destination} d */
const queueStats = (d) => stats(
  ['Depth', figure(d.depth)], ['Unacknowledged', figure(d.unacknowledged)], ['Oldest', oldest(d)], ['Consumers', consumers(d)],
  ['Enqueued', figure(d.enqueued)], ['Dequeued', figure(d.dequeued)], ['Expired', figure(d.expired)], ['Dropped', figure(d.dropped)]);

/** @param {Destination} d */
const topicStats = (d) => stats(
  ['Consumers', consumers(d)], ['Consumer queues', figure(d.consumer_queues?.length ?? 0)],
  ['Enqueued', figure(d.enqueued)], ['Dequeued', figure(d.dequeued)]);

/** @type {PageMaker} */
export function destinationPage(params, left) {
  const name = params.get('name') ?? '';
  const isTopic = name.startsWith('/topic/');
  const isFilter = /(^|\.)[*>](\.|$)/.test(pathOf(name));
  const section = isTopic ? 'topics' : 'queues';
  const browser = !isTopic && isAdmin() ? queueBrowser(name, left) : undefined;
  /** @type {History<Destination>} */
  const history = new History();

  const resource = new Resource(async (signal) => {
    /** @param {string} name @returns {Promise<Destination[]>} */
    const find = async (name) => (name ? (await get('destinations', { name }, signal)).items : []);
    const found = (await find(name)).at(0);
    // The address may have another spelling, and the rest of this page goes by the listed one.
    if (found && found.name !== name) location.replace(href('destination', { name: found.name }));
    if (found) {
      history.add(found);
      browser?.follow(found);
    }
    const queues = await Promise.all((found?.consumer_queues ?? []).slice(0, mostConsumerQueues).map(find));
    return { found, queues: queues.flat() };
  }, left);

  /** @param {Destination} d */
  const graphs = (d) => h('div.columns.low', null,
    chart({
      title: 'Message rate', format: rate,
      lines: [{ name: 'Enqueued', points: history.rates((s) => s.enqueued) }, { name: 'Dequeued', points: history.rates((s) => s.dequeued) }],
    }),
    !isTopic && chart({
      title: 'Depth', format: count, note: bytes(d.bytes) + (d.max_bytes ? ` of ${bytes(d.max_bytes)}` : ''),
      lines: [{ name: 'Messages', points: history.levels((s) => s.depth) }],
    }));

  /** @param {string[]} names @param {Destination[]} queues */
  const consumerQueues = (names, queues) => card('Consumer queues',
    queueTable(queues),
    names.length > mostConsumerQueues && h('ul.subscriptions.inset', null, names.slice(mostConsumerQueues).map((queue) => h('li', null, destinationLink(queue)))));

  const absent = () => h('section.card', null, isTopic
    ? empty('topic', 'This topic is not listed', 'A topic is listed while it has a subscriber by name or a recent message. Trace shows who would get one.')
    : empty('queue', 'There is no such queue', 'It was deleted, or removed for being empty and unused. A message or a consumer makes it again.'));

  return {
    title: pathOf(name),
    section,
    refresh: () => resource.refresh(),
    view() {
      const { found, queues = [] } = resource.value ?? {};
      return [
        h('a.back', { href: href(section) }, icon('chevron'), isTopic ? 'Topics' : 'Queues'),
        heading(h('span.tagged', null, h('span.name', null, pathOf(name)), found && badges(found)),
          found?.collects ? ['Collects from ', destinationLink(found.collects)] : h('span.name', null, name),
          !isFilter && h('a.button', { href: href('trace', { destination: name }) }, icon('trace'), 'Trace'),
          isAdmin() && [
            isTopic ? h('a.button', { href: href('watch', { topic: name }) }, icon('watch'), 'Watch')
              : found && button('Delete queue', () => deleteQueue(found), 'danger'),
            !isFilter && sendButton(name, () => found && browser?.reload()),
          ]),
        problem(resource.error),
        found ? [
          isTopic ? topicStats(found) : queueStats(found),
          isTopic ? topicFootnote() : queueFootnote(),
          graphs(found),
          found.consumer_queues && consumerQueues(found.consumer_queues, queues),
          browser?.view(found),
        ] : resource.value ? absent() : !resource.error && loading(),
      ];
    },
  };
}
