/** @import { PageMaker } from '../lib/screen.js' */
/** @import { Link, Network } from '../lib/types.js' */
/** @import { Span } from '../parts/map.js' */
import { get, post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { count, rate } from '../lib/format.js';
import { isAdmin } from '../lib/gateway.js';
import { Resource } from '../lib/resource.js';
import { History } from '../lib/series.js';
import { ask } from '../parts/dialog.js';
import { networkMap } from '../parts/map.js';
import { table } from '../parts/table.js';
import { badge, button, card, code, empty, figure, heading, loading, problem, quiet } from '../parts/widgets.js';

/** @param {string} gateway */
const forget = (gateway) => ask({
  title: 'Forget the gateway?',
  verb: 'Forget',
  destroys: true,
  content: [
    h('p', null, 'Do this only if ', code(gateway), ' is gone for good.'),
    h('p', null, 'Its demand is dropped, and so are the topic messages that wait for it. Queue messages go back to their queues, '
      + 'and those in doubt become dead letters.'),
  ],
  async run() {
    await post('forget', { gateway });
    return `Forgot ${gateway}.`;
  },
});

/** @param {Link} link */
const keyOf = ({ name, peer, dialled }) => JSON.stringify([name, peer, dialled]);

/** The gateways that a chain of working links joins to this one. @param {Network} network */
function joined({ self, edges }) {
  const found = new Set([self]);
  for (const name of found) {
    for (const { from, to, state } of edges) {
      if (state === 'up' && (from === name || to === name)) found.add(from).add(to);
    }
  }
  return found;
}

/** @type {PageMaker} */
export function networkPage(_, left) {
  /** @type {Map<string, History<Link>>} */
  let histories = new Map();
  const resource = new Resource(async (signal) => {
    /** @type {[Network, { items: Link[] }]} */
    const [network, { items: links }] = await Promise.all([get('network', {}, signal), get('bridges', {}, signal)]);
    histories = new Map(links.map((link) => [keyOf(link), histories.get(keyOf(link)) ?? new History()]));
    for (const link of links) histories.get(keyOf(link))?.add(link);
    return { network, links };
  }, left);

  /** @param {Link} link @param {'messages_out' | 'messages_in'} way */
  const rateOf = (link, way) => rate(histories.get(keyOf(link))?.rate((sample) => sample[way]) ?? 0);

  /** @param {Network} network @param {Link[]} links */
  function map(network, links) {
    const { self } = network;
    // A bridge that has never been up has no name for its peer.
    const peerOf = (/** @type {Link} */ link) => link.peer || `? (${link.name})`;
    /** @type {Span[]} */
    const spans = links.map((link) => ({
      name: link.name, duplex: link.duplex, up: link.state === 'up',
      ...(link.dialled ? { from: self, to: peerOf(link) } : { from: peerOf(link), to: self }),
      figures: [
        ...(link.state === 'up' ? [`${rateOf(link, 'messages_out')} out`, `${rateOf(link, 'messages_in')} in`] : []),
        `${count(link.backlog)} waiting`,
      ],
    }));
    const reachable = joined(network);
    for (const { bridge: name, from, to, state } of network.edges) {
      const known = spans.find((span) => span.name === name && [span.from, span.to].every((end) => end === from || end === to));
      if (!known) spans.push({ name, from, to, duplex: false, up: state === 'up', figures: [] });
      else if (known.from !== from) Object.assign(known, { duplex: true, up: known.up && (state === 'up' || known.figures.length > 0) });
    }
    return networkMap({ self, gateways: [...network.gateways, ...links.map(peerOf)] }, spans, (name) => {
      if (name === self) return { tone: 'self', text: 'this gateway' };
      if (reachable.has(name)) return { tone: 'up', text: 'reachable' };
      return { tone: 'down', text: network.gateways.includes(name) ? 'unreachable' : 'never reached' };
    });
  }

  /** @param {Link[]} links */
  const linkTable = (links) => table([
    { title: 'Bridge', kind: 'main', cell: (l) => [h('span.name', null, l.name), l.state !== 'up' && l.reason && h('p.quiet.name', null, l.reason)] },
    { title: 'Peer', cell: (l) => l.peer || quiet('unknown') },
    { title: 'State', cell: (l) => (l.state === 'up' ? badge('Up', 'good') : badge('Down', 'bad')) },
    { title: 'Kind', cell: (l) => `${l.dialled ? 'Dialled' : 'Accepted'}, ${l.duplex ? 'duplex' : 'one way'}` },
    { title: 'Out', kind: 'number', cell: (l) => [figure(l.messages_out), h('small', null, ` · ${rateOf(l, 'messages_out')}`)] },
    { title: 'In', kind: 'number', cell: (l) => [figure(l.messages_in), h('small', null, ` · ${rateOf(l, 'messages_in')}`)] },
    { title: 'Backlog', kind: 'number', cell: (l) => h('strong', null, figure(l.backlog)) },
    { title: 'In doubt', kind: 'number', cell: (l) => figure(l.in_doubt) },
  ], links, keyOf);

  /** @param {Network} network */
  function gatewayTable(network) {
    const reachable = joined(network);
    /** @param {string} name */
    const targets = (name) => [...new Set(network.edges.filter(({ from }) => from === name).map(({ to }) => to))].join(', ');
    return table([
      { title: 'Gateway', kind: 'main', cell: (name) => h('div.tagged', null, h('span.name', null, name), name === network.self && badge('This gateway', 'info')) },
      { title: 'Sends to', cell: (name) => h('span.wraps', null, targets(name) || quiet('–')) },
      { title: 'State', cell: (name) => (reachable.has(name) ? badge('Reachable', 'good') : badge('Unreachable', 'bad')) },
      isAdmin() && { title: 'Actions', kind: 'controls', cell: (name) => !reachable.has(name) && button('Forget', () => forget(name), 'small danger') },
    ], network.gateways, (name) => name);
  }

  /** @param {{ network: Network, links: Link[] }} value */
  const content = ({ network, links }) => (links.length || network.gateways.length > 1
    ? [h('section.card', null, map(network, links)), links.length > 0 && card('Links of this gateway', linkTable(links)), card('Gateways', gatewayTable(network))]
    : h('section.card', null, empty('network', 'This gateway stands alone', 'To join it to another, give each a name of its own, add this to the configuration of one, and restart it:',
      h('pre', null, '[[bridge]]\nname = "dc1-dc2"\npeers = ["bridge://dc2:61616"]'))));

  return {
    title: 'Network',
    section: 'network',
    refresh: () => resource.refresh(),
    view: () => [
      heading('Network', 'The gateways that this one knows of. Rates and backlogs are those of its own links.'),
      problem(resource.error),
      resource.value ? content(resource.value) : !resource.error && loading(),
    ],
  };
}
