// This module draws a live line graph. Its legend has the latest values, or those under the pointer.
/** @import { Child } from '../lib/dom.js' */
/** @import { Point } from '../lib/series.js' */
import { h } from '../lib/dom.js';
import { compact, duration, timeOfDay } from '../lib/format.js';
import { redraw } from '../lib/screen.js';
import { longestSpan } from '../lib/series.js';

const [width, height, minute] = [1000, 100, 60_000];

/** @type {{ title: string, share: number } | undefined} the graph that the pointer is on, and how far across */
let pointer;

/** The top of the scale, whose half is a round number too. @param {number} most @param {number} base 1024 for bytes */
function ceiling(most, base) {
  if (most <= 2) return 2;
  const unit = base ** Math.floor(Math.log(most) / Math.log(base));
  const decade = unit * 10 ** Math.floor(Math.log10(most / unit));
  return decade * ([1, 1.2, 1.6, 2, 3, 4, 6, 8].find((step) => step * decade >= most * 1.02 && (step * decade) % 2 === 0) ?? 10);
}

/**
 * @param {object} graph
 * @param {string} graph.title
 * @param {{ name: string, points: Point[] }[]} graph.lines
 * @param {(n: number) => string} graph.format
 * @param {boolean} [graph.inBytes]
 * @param {Child} [graph.note]
 */
export function chart({ title, lines, format, inBytes, note }) {
  const all = lines.flatMap(({ points }) => points);
  const [first, end] = [all[0]?.time ?? 0, all.at(-1)?.time ?? 0];
  const span = Math.min(Math.max(1, Math.floor((end - first) / minute)) * minute, longestSpan);
  const visible = lines.map(({ points }) => points.filter((_, i) => (points[i + 1]?.time ?? end) > end - span));
  const top = ceiling(Math.max(0, ...visible.flat().map(({ value }) => value)), inBytes ? 1024 : 1000);
  /** @param {number} time */
  const x = (time) => (width * (1 - (end - time) / span)).toFixed(1);
  const pointed = pointer?.title === title ? Math.max(first, end - span * (1 - pointer.share)) : undefined;
  /** @param {Point[]} points */
  const read = (points) => points.findLast(({ time }) => time <= (pointed ?? end));

  /** @param {Point[]} points @param {number} i */
  function line(points, i) {
    if (points.length < 2) return undefined;
    const d = `M${points.map(({ time, value }) => `${x(time)} ${(height * (1 - value / top)).toFixed(1)}`).join('L')}`;
    return h('g', { class: `series-${i}` }, h('path.area', { d: `${d}V${height}H${x(points[0].time)}Z` }), h('path.line', { d }));
  }

  /** @param {PointerEvent & { currentTarget: Element }} event */
  function point({ type, clientX, currentTarget }) {
    const box = currentTarget.getBoundingClientRect();
    pointer = type === 'pointerleave' ? undefined : { title, share: (clientX - box.left) / box.width };
    redraw();
  }

  return h('section.card.chart', null,
    h('header', null, h('h2', null, title), h('span.quiet', null, pointed ? timeOfDay(pointed) : note)),
    h('dl.legend', null, lines.map(({ name, points }, i) => {
      const latest = read(points);
      return h('div', { class: `series-${i}` }, h('dt', null, name), h('dd', null, latest ? format(latest.value) : '–'));
    })),
    h('div.plot', { 'aria-hidden': true },
      h('div.scale', null, [top, top / 2, 0].map((n) => h('span', null, inBytes && n ? format(n) : compact(n)))),
      h('svg', { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', onpointermove: point, onpointerleave: point },
        h('path.grid', { d: `M0 0H${width}M0 ${height / 2}H${width}M0 ${height}H${width}` }),
        visible.map(line),
        pointed !== undefined && h('path.cursor', { d: `M${x(pointed)} 0V${height}` })),
      h('div.times', null, h('span', null, `${duration(span)} ago`), h('span', null, 'now'))));
}
