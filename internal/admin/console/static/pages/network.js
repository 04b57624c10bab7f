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

/** The map draws more leaves than this as one box. */
const mostLeavesDrawn = 8;

/** @type {Record<string, string>} */
const protocolNames = { mqtt: 'MQTT', stomp: 'STOMP', openwire: 'OpenWire' };

/** @param {Link} link */
const goesToBroker = (link) => link.protocol !== 'bridge';

/** @param {Link} link */
const goesToLeaf = (link) => link.leaf && !link.dialled;

/** What a link's peer is to this gateway. @param {Link} link */
function roleOf(link) {
  if (goesToBroker(link)) return `${protocolNames[link.protocol] ?? link.protocol} broker`;
  if (link.leaf) return link.dialled ? 'hub' : 'leaf';
  return '';
}

/** @param {Link} link */
function kindOf(link) {
  const flow = link.duplex ? 'duplex' : link.sends ? 'out only' : 'in only';
  if (goesToBroker(link)) return `${roleOf(link)}, ${flow}`;
  if (link.leaf) return `${link.dialled ? 'Hub' : 'Leaf'}${link.prefix ? `, under ${link.prefix}` : ''}`;
  return `${link.dialled ? 'Dialled' : 'Accepted'}, ${flow}`;
}

/** @param {Link} link */
function stateBadge(link) {
  if (link.state !== 'up') return badge('Down', 'bad');
  return link.stalled ? badge('Stalled', 'warn') : badge('Up', 'good');
}

/** @param {Link[]} links @param {(link: Link) => number} figureOf */
const total = (links, figureOf) => links.reduce((sum, link) => sum + figureOf(link), 0);

/** The gateways that a chain of working links joins to this one. @param {Network} network */
function joined({ self, edges }) {
  const found = new Set([self]);
  for (let before = 0; found.size > before;) {
    before = found.size;
    for (const { from, to, state } of edges) {
      if (state === 'up' && (found.has(from) || found.has(to))) found.add(from).add(to);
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

  /** @param {Link[]} links @param {'messages_out' | 'messages_in'} way */
  const rateOf = (links, way) => rate(total(links, (link) => histories.get(keyOf(link))?.rate((sample) => sample[way]) ?? 0));

  /** The label of a span that stands for some links. @param {Link[]} links */
  const figuresOf = (links) => [
    ...(links.some((link) => link.state === 'up') ? [`${rateOf(links, 'messages_out')} out`, `${rateOf(links, 'messages_in')} in`] : []),
    `${count(total(links, (link) => link.backlog))} waiting`,
  ];

  /** @param {Network} network @param {Link[]} links */
  function map(network, links) {
    const { self } = network;
    const leaves = links.filter(goesToLeaf);
    const grouped = leaves.length > mostLeavesDrawn ? leaves : [];
    const groupedNames = new Set(grouped.map((link) => link.peer));
    const drawn = links.filter((link) => !groupedNames.has(link.peer));
    // A bridge that has never been up has no name for its peer.
    const peerOf = (/** @type {Link} */ link) => link.peer || `? (${link.name})`;
    /** @type {Span[]} */
    const spans = drawn.map((link) => ({
      name: link.name, duplex: link.duplex, up: link.state === 'up', stalled: Boolean(link.stalled), figures: figuresOf([link]),
      ...(link.sends ? { from: self, to: peerOf(link) } : { from: peerOf(link), to: self }),
    }));
    for (const { bridge: name, from, to, state } of network.edges) {
      if (groupedNames.has(from) || groupedNames.has(to)) continue;
      const known = spans.find((span) => span.name === name && [span.from, span.to].every((end) => end === from || end === to));
      if (!known) spans.push({ name, from, to, duplex: false, up: state === 'up', figures: [] });
      else if (known.from !== from) Object.assign(known, { duplex: true, up: known.up && (state === 'up' || known.figures.length > 0) });
    }
    const boxes = [...network.gateways.filter((name) => !groupedNames.has(name)), ...drawn.map(peerOf)];
    const group = `${count(grouped.length)} leaves`;
    const leavesDown = grouped.filter((link) => link.state !== 'up').length;
    if (grouped.length) {
      boxes.push(group);
      spans.push({ name: 'leaves', from: self, to: group, duplex: true, up: leavesDown < grouped.length, figures: figuresOf(grouped) });
    }
    const reachable = joined(network);
    return networkMap({ self, gateways: boxes }, spans, (name) => {
      if (name === self) return { tone: 'self', text: 'this gateway' };
      if (name === group) return leavesDown ? { tone: 'down', text: `${count(leavesDown)} unreachable` } : { tone: 'up', text: 'all reachable' };
      const tone = reachable.has(name) ? 'up' : 'down';
      const link = drawn.find(({ peer }) => peer === name);
      if (link && goesToBroker(link)) return { tone, text: roleOf(link), title: name.replace(/^.*?:\/\//, '') };
      const state = reachable.has(name) ? 'reachable' : network.gateways.includes(name) ? 'unreachable' : 'never reached';
      return { tone, text: link?.leaf ? `${roleOf(link)}, ${state}` : state };
    });
  }

  /** @param {Link[]} links */
  const linkTable = (links) => table([
    { title: 'Bridge', kind: 'main', cell: (l) => [h('span.name', null, l.name), (l.reason || l.stalled) && h('p.quiet.name', null, l.reason || l.stalled)] },
    { title: 'Peer', cell: (l) => (l.peer ? h('span.wraps', null, l.peer) : quiet('unknown')) },
    { title: 'State', cell: stateBadge },
    { title: 'Kind', cell: kindOf },
    { title: 'Out', kind: 'number', cell: (l) => [figure(l.messages_out), h('small', null, ` · ${rateOf([l], 'messages_out')}`)] },
    { title: 'In', kind: 'number', cell: (l) => [figure(l.messages_in), h('small', null, ` · ${rateOf([l], 'messages_in')}`)] },
    { title: 'Backlog', kind: 'number', cell: (l) => h('strong', null, figure(l.backlog)) },
    { title: 'In doubt', kind: 'number', cell: (l) => figure(l.in_doubt) },
    links.some(goesToBroker) && { title: 'Refused', kind: 'number', cell: (l) => figure(l.refused) },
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
      heading('Network', 'The gateways and brokers that this gateway knows of. Rates and backlogs are those of its own links.'),
      problem(resource.error),
      resource.value ? content(resource.value) : !resource.error && loading(),
    ],
  };
}
