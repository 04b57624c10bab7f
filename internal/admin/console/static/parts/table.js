/** @import { Child } from '../lib/dom.js' */
import { h } from '../lib/dom.js';
import { redraw } from '../lib/screen.js';
import { icon } from './icons.js';

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(item: T) => Child} cell
 * @property {'main' | 'number' | 'tick' | 'controls'} [kind]
 * @property {Child} [head] is shown instead of the title
 */

/**
 * @template T
 * @param {(Column<T> | false)[]} wanted
 * @param {T[]} items
 * @param {(item: T) => string} key
 * @param {(item: T) => Child} [detail] a row below the item's own
 */
export function table(wanted, items, key, detail) {
  const columns = wanted.filter((column) => column !== false);
  /** @param {Column<T>} column */
  const head = ({ title, kind, head }) =>
    h('th', { scope: 'col', class: kind }, head ?? (kind === 'controls' ? h('span.unseen', null, title) : title));
  /** @param {T} item */
  const rows = (item) => {
    const more = detail?.(item);
    return [
      h('tr', { key: `row ${key(item)}`, class: more ? 'open' : undefined },
        columns.map(({ title, kind, cell }) => h('td', { class: kind, 'data-title': title }, cell(item)))),
      more && h('tr.detail', { key: `detail ${key(item)}` }, h('td', { colspan: columns.length }, more)),
    ];
  };
  return h('div.table', null, h('table', null, h('thead', null, h('tr', null, columns.map(head))), h('tbody', null, items.map(rows))));
}

/** Opens and closes a row's detail. @param {Child} text @param {boolean} open @param {() => unknown} toggle */
export function disclosure(text, open, toggle) {
  const onclick = () => {
    toggle();
    redraw();
  };
  return h('button.disclosure', { type: 'button', 'aria-expanded': open, onclick }, icon('chevron'), h('span.name', null, text));
}

/** @param {Set<string>} set @param {string} key */
export const flip = (set, key) => set.delete(key) || set.add(key);
