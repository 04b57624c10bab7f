// This module draws the network in tiers: this gateway, its neighbours, their neighbours, and so on.
/** @import { Network } from '../lib/types.js' */
import { h } from '../lib/dom.js';
import { shorten } from '../lib/text.js';

/**
 * One bridge. Only this gateway's own bridges have counters. Its state is up, stalled, down or unknown.
 * @typedef {{ name: string, from: string, to: string, duplex: boolean, state: string, figures: string[] }} Span
 * @typedef {{ x: number, y: number }} Place
 */

const box = { width: 132, height: 52 };

/** @param {string} name @param {Span[]} spans */
const neighboursOf = (name, spans) => spans.flatMap(({ from, to }) => (from === name ? [to] : to === name ? [from] : [])).sort();

/** @param {string} self @param {string[]} gateways @param {Span[]} spans */
function tiersOf(self, gateways, spans) {
  const tiers = [[self]];
  const rest = new Set(gateways.filter((name) => name !== self));
  while (rest.size) {
    const neighbours = tiers[tiers.length - 1].flatMap((name) => neighboursOf(name, spans)).filter((name) => rest.delete(name));
    tiers.push(neighbours.length ? neighbours : [...rest]);
    if (!neighbours.length) break;
  }
  return tiers;
}

/**
 * Aligns each gateway with its neighbours in the previous tier, as far as there is room.
 * @param {string[][]} tiers @param {number} widest @param {Span[]} spans
 */
function slotsOf(tiers, widest, spans) {
  /** @type {Map<string, { tier: number, slot: number }>} */
  const slots = new Map();
  tiers.forEach((names, tier) => {
    let free = 0;
    names.forEach((name, i) => {
      const before = neighboursOf(name, spans).flatMap((other) => slots.get(other) ?? []).filter((other) => other.tier < tier);
      const wanted = before.length ? before.reduce((sum, other) => sum + other.slot, 0) / before.length : (widest - names.length) / 2;
      const slot = Math.min(Math.max(wanted, free), widest - names.length + i);
      slots.set(name, { tier, slot });
      free = slot + 1;
    });
  });
  return slots;
}

/** Where a line from a gateway's centre toward a place leaves its box. @param {Place} centre @param {Place} toward */
function rim(centre, toward) {
  const [dx, dy] = [toward.x - centre.x, toward.y - centre.y];
  const share = Math.min((box.width / 2 + 5) / Math.abs(dx), (box.height / 2 + 5) / Math.abs(dy));
  return { x: centre.x + dx * share, y: centre.y + dy * share };
}

/** @param {Place} tip @param {Place} from */
function arrow(tip, from) {
  const angle = (Math.atan2(tip.y - from.y, tip.x - from.x) * 180) / Math.PI;
  return h('path.arrow', { d: 'M1 0l-9-4.5v9z', transform: `translate(${tip.x} ${tip.y}) rotate(${angle})` });
}

/**
 * @param {Span} span @param {Place} from @param {Place} to
 * @param {Place} bow how far its middle is from the straight line
 * @param {number} at how far along it the label is, from 0 to 1
 */
function drawSpan(span, from, to, bow, at) {
  const control = { x: (from.x + to.x) / 2 + 2 * bow.x, y: (from.y + to.y) / 2 + 2 * bow.y };
  const [start, end] = [rim(from, control), rim(to, control)];
  /** @param {'x' | 'y'} axis */
  const along = (axis) => (1 - at) ** 2 * start[axis] + 2 * at * (1 - at) * control[axis] + at ** 2 * end[axis];
  const middle = { x: along('x'), y: along('y') };
  const { state } = span;
  const lines = [shorten(span.name, 16), ...(state === 'up' ? [] : [state]), ...span.figures];
  const [width, height] = [Math.max(...lines.map((line) => line.length)) * 6 + 14, lines.length * 15 + 8];
  return {
    reach: { x: middle.x + width / 2, y: middle.y + height / 2 },
    line: h('g.span', { class: state },
      h('path.wire', { d: `M${start.x} ${start.y}Q${control.x} ${control.y} ${end.x} ${end.y}` }), arrow(end, control), span.duplex && arrow(start, control)),
    label: h('g.span-label', { class: state, transform: `translate(${middle.x} ${middle.y - height / 2})` },
      h('rect', { x: -width / 2, width, height, rx: 6 }), lines.map((line, i) => h('text', { y: 15.5 + 15 * i }, line))),
  };
}

/**
 * @param {Pick<Network, 'self' | 'gateways'>} network
 * @param {Span[]} spans
 * @param {(gateway: string) => { tone: string, text: string, title?: string }} stateOf
 */
export function networkMap({ self, gateways }, spans, stateOf) {
  const upright = matchMedia('(max-width: 760px)').matches;
  const tiers = tiersOf(self, gateways, spans);
  const widest = Math.max(...tiers.map((tier) => tier.length));
  const [along, across] = upright ? [220, 150] : [370, 150];
  /** @type {(a: number, b: number) => Place} */
  const place = (a, b) => (upright ? { x: b, y: a } : { x: a, y: b });
  const margin = { x: box.width / 2 + 12, y: box.height / 2 + 24 };
  const nodes = new Map([...slotsOf(tiers, widest, spans)].map(([name, { tier, slot }]) => {
    const { x, y } = place(tier * along, slot * across);
    return [name, { x: x + margin.x, y: y + margin.y, tier, slot }];
  }));

  const drawn = spans.flatMap((span) => {
    const [from, to] = [nodes.get(span.from), nodes.get(span.to)];
    if (!from || !to || from === to) return [];
    const parallel = spans.filter((other) => [other.from, other.to].every((end) => end === span.from || end === span.to));
    const nth = parallel.indexOf(span);
    // A line within a tier curves around the gateways between its ends. One between tiers curves away from parallel lines.
    const bow = from.tier === to.tier
      ? place((Math.abs(from.slot - to.slot) - 1 + nth) * 90 + (upright ? 55 : 0), 0)
      : place(0, (nth - (parallel.length - 1) / 2) * (upright ? 130 : 90));
    // Lines fan out from the nearer tier, so their labels have more room toward the farther one.
    return [drawSpan(span, from, to, bow, 0.5 + Math.sign(to.tier - from.tier) * (upright ? 0.16 : 0.08))];
  });
  const corners = [...[...nodes.values()].map(({ x, y }) => ({ x: x + margin.x, y: y + margin.y })), ...drawn.map(({ reach }) => reach)];
  const [width, height] = [Math.max(...corners.map(({ x }) => x)) + 2, Math.max(...corners.map(({ y }) => y)) + 2];

  return h('div.map', { tabindex: 0, role: 'img', 'aria-label': 'A map of the gateways and links that the tables below list' },
    h('svg', { width, height, viewBox: `0 0 ${width} ${height}`, class: (upright ? widest : tiers.length) < 5 ? 'fits' : undefined },
      drawn.map(({ line }) => line),
      drawn.map(({ label }) => label),
      [...nodes].map(([name, { x, y }]) => {
        const { tone, text, title = name } = stateOf(name);
        return h('g.node', { class: tone, transform: `translate(${x} ${y})` },
          h('rect', { x: -box.width / 2, y: -box.height / 2, ...box, rx: 10 }),
          h('text.title', { y: -3 }, shorten(title, 16)),
          h('text', { y: 14 }, text));
      })));
}
