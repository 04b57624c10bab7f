/** @import { PageMaker } from '../lib/screen.js' */
/** @import { Link, Network, OtherGateway } from '../lib/types.js' */
/** @import { Span } from '../parts/map.js' */
import { get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { count, rate } from '../lib/format.js';
import { isAdmin } from '../lib/gateway.js';
import { Resource } from '../lib/resource.js';
import { History } from '../lib/series.js';
import { forget } from '../parts/forget.js';
import { networkMap } from '../parts/map.js';
import { table } from '../parts/table.js';
import { badge, button, card, empty, figure, heading, loading, problem, quiet } from '../parts/widgets.js';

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

/** @typedef {{ link: Link, rule: string, here: string, there?: string }} Rule */

/** The routes and filters that decide what a link carries. @param {Link} link @returns {Rule[]} */
function rulesOf(link) {
  const directions = { in: 'Route in', out: 'Route out', both: 'Route both ways' };
  /** @param {string} rule @param {string[]} [filters] */
  const filter = (rule, filters) => (filters ? [{ link, rule, here: filters.join(', ') }] : []);
  return [
    ...(link.routes ?? []).map(({ direction, local, remote }) => ({ link, rule: directions[direction], here: local, there: remote })),
    ...filter('Only', link.include), ...filter('Never', link.exclude), ...filter('Without demand', link.static),
  ];
}

/** @param {Rule[]} rules */
const ruleCard = (rules) => rules.length > 0 && card('Routes and filters', table([
  { title: 'Bridge', kind: 'main', cell: ({ link }) => h('div.tagged', null, h('span.name', null, link.name), goesToLeaf(link) && badge(link.peer)) },
  { title: 'Rule', cell: ({ rule }) => rule },
  { title: 'Here', cell: ({ here }) => h('span.wraps', null, here) },
  rules.some(({ there }) => there) && { title: 'At the broker', cell: ({ there }) => h('span.wraps', null, there ?? quiet('–')) },
], rules, (rule) => String(rules.indexOf(rule))));

/** @param {Network} network */
function gatewayTable({ self, others, edges }) {
  /** @type {Map<string, Set<string>>} */
  const targets = new Map();
  for (const { from, to, state } of edges) targets.set(from, (targets.get(from) ?? new Set()).add(state === 'up' ? to : `${to} (${state})`));
  /** @type {OtherGateway} */
  const own = { name: self, state: 'reachable', waiting: 0, leaf: false, forgettable: false };
  const unreachableFirst = others.toSorted((a, b) => Number(a.state === 'reachable') - Number(b.state === 'reachable'));
  return table([
    {
      title: 'Gateway', kind: 'main',
      cell: (g) => [
        h('div.tagged', null, h('span.name', null, g.name), g === own && badge('This gateway', 'info'), g.leaf && badge('Leaf')),
        g.reason && h('p.quiet.name', null, g.reason),
      ],
    },
    { title: 'Sends to', cell: (g) => h('span.wraps', null, [...targets.get(g.name) ?? []].join(', ') || quiet('–')) },
    { title: 'State', cell: (g) => (g.state === 'reachable' ? badge('Reachable', 'good') : badge('Unreachable', 'bad')) },
    { title: 'Waiting here', kind: 'number', cell: (g) => (g === own ? quiet('–') : h('strong', null, figure(g.waiting))) },
    isAdmin() && { title: 'Actions', kind: 'controls', cell: (g) => g.forgettable && button('Forget', () => forget(g.name), 'small danger') },
  ], [own, ...unreachableFirst], (g) => g.name);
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
      name: link.name, duplex: link.duplex, state: link.state === 'up' && link.stalled ? 'stalled' : link.state, figures: figuresOf([link]),
      ...(link.sends ? { from: self, to: peerOf(link) } : { from: peerOf(link), to: self }),
    }));
    for (const { bridge: name, from, to, state } of network.edges) {
      if (groupedNames.has(from) || groupedNames.has(to)) continue;
      const known = spans.find((span) => span.name === name && [span.from, span.to].every((end) => end === from || end === to));
      if (!known) spans.push({ name, from, to, duplex: false, state, figures: [] });
      else if (known.from !== from) Object.assign(known, { duplex: true, state: state === 'up' || known.figures.length ? known.state : state });
    }
    const boxes = [...network.gateways.filter((name) => !groupedNames.has(name)), ...drawn.map(peerOf)];
    const group = `${count(grouped.length)} leaves`;
    const leavesDown = grouped.filter((link) => link.state !== 'up').length;
    if (grouped.length) {
      boxes.push(group);
      spans.push({ name: 'leaves', from: self, to: group, duplex: true, state: leavesDown < grouped.length ? 'up' : 'down', figures: figuresOf(grouped) });
    }
    const states = new Map(network.others.map(({ name, state }) => [name, state]));
    return networkMap({ self, gateways: boxes }, spans, (name) => {
      if (name === self) return { tone: 'self', text: 'this gateway' };
      if (name === group) return leavesDown ? { tone: 'down', text: `${count(leavesDown)} unreachable` } : { tone: 'up', text: 'all reachable' };
      const link = drawn.find(({ peer }) => peer === name);
      if (link && goesToBroker(link)) return { tone: link.state, text: roleOf(link), title: name.replace(/^.*?:\/\//, '') };
      const state = states.get(name) ?? 'not reached';
      return { tone: state === 'reachable' ? 'up' : 'down', text: link?.leaf ? `${roleOf(link)}, ${state}` : state };
    });
  }

  /** @param {Link[]} links */
  const linkTable = (links) => table([
    { title: 'Bridge', kind: 'main', cell: (l) => [h('span.name', null, l.name), (l.reason || l.stalled) && h('p.quiet.name', null, l.reason || l.stalled)] },
    { title: 'Peer', cell: (l) => [l.peer ? h('span.wraps', null, l.peer) : quiet('unknown'), h('p.quiet', null, kindOf(l))] },
    { title: 'State', cell: stateBadge },
    { title: 'Out', kind: 'number', cell: (l) => [figure(l.messages_out), h('small', null, ` · ${rateOf([l], 'messages_out')}`)] },
    { title: 'In', kind: 'number', cell: (l) => [figure(l.messages_in), h('small', null, ` · ${rateOf([l], 'messages_in')}`)] },
    { title: 'Backlog', kind: 'number', cell: (l) => h('strong', null, figure(l.backlog)) },
    { title: 'In doubt', kind: 'number', cell: (l) => figure(l.in_doubt) },
    links.some(goesToBroker) && { title: 'Refused', kind: 'number', cell: (l) => figure(l.refused) },
  ], links, keyOf);

  /** @param {{ network: Network, links: Link[] }} value */
  const content = ({ network, links }) => (links.length || network.gateways.length > 1
    ? [
      h('section.card', null, map(network, links)), links.length > 0 && card('Links of this gateway', linkTable(links)),
      card('Gateways', gatewayTable(network)), ruleCard(links.flatMap(rulesOf)),
    ]
    : h('section.card', null, empty('network', 'This gateway stands alone', 'To join it to another, give each a name of its own, add this to the configuration of one, and reload it:',
      h('pre', null, '[[bridge]]\nname = "dc1-dc2"\npeers = ["bridge://dc2:61616"]'))));

  return {
    title: 'Network',
    section: 'network',
    refresh: () => resource.refresh(),
    view: () => [
      heading('Network', 'The gateways and brokers that this gateway knows of. Rates and backlogs are those of its own links, and totals count from its start.'),
      problem(resource.error),
      resource.value ? content(resource.value) : !resource.error && loading(),
    ],
  };
}
