import { h } from '../lib/dom.js';

/** @param {number} x @param {number} y @param {number} r */
const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

// Each icon is a set of strokes on a grid of 20 by 20.
const paths = {
  overview: 'M2 11h3.5l2.5-7 4 12 2.2-5H18',
  queue: 'M3 5v10M7 5v10M11 5v10M14.5 7l3 3-3 3',
  topic: `${circle(4.5, 10, 2)}M6.5 10H17M7 9l9-5M7 11l9 5`,
  retained: 'M5.5 3h9v14L10 13.5 5.5 17z',
  schedule: 'M3.5 4.5h13v12h-13zM3.5 8.5h13M7 2.5v4M13 2.5v4',
  client: 'M7 2.5V6M13 2.5V6M4.5 6h11v3a5.5 5.5 0 0 1-11 0zM10 14.5V18',
  session: `${circle(10, 10, 7)}M10 6v4l3 2`,
  user: `${circle(10, 6.5, 3.2)}M3.5 17a6.5 5 0 0 1 13 0`,
  network: `${circle(10, 4.5, 2)}${circle(4, 15, 2)}${circle(16, 15, 2)}M9 6.5l-4 6.5M11 6.5l4 6.5M6 15h8`,
  trace: `${circle(4, 15.5, 1.8)}M6 15.5h6.5a2.7 2.7 0 0 0 0-5.5h-5a2.7 2.7 0 0 1 0-5.5H17M14.5 2l2.5 2.5L14.5 7`,
  watch: `M2 10q8-11 16 0q-8 11-16 0${circle(10, 10, 2.2)}`,
  send: 'M17.5 2.5 2.5 8.5l6 3 3 6zM8.5 11.5l4-4',
  search: `${circle(9, 9, 5.5)}M13 13l4 4`,
  warning: 'M10 3 2 16.5h16zM10 8.5v3.3M10 14.2v.1',
  check: 'M4.5 10.5 8.5 14.5 15.5 6',
  cross: 'M5.5 5.5l9 9M14.5 5.5l-9 9',
  chevron: 'M8 5.5 12.5 10 8 14.5',
};

/** @typedef {keyof typeof paths} IconName */

/** @param {IconName} name */
export const icon = (name) => h('svg.icon', { viewBox: '0 0 20 20', 'aria-hidden': true }, h('path', { d: paths[name] }));
