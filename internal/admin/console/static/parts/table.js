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
 * @property {string} [sort] the key by which the gateway sorts by this column
 */

/**
 * How a list is sorted. Choosing its key again reverses it.
 * @typedef {{ key: string, reverse: boolean, choose: (key: string) => void }} Order
 */

/** Names ascend, and figures descend, unless the order is reversed. @param {Order} order */
const direction = ({ key, reverse }) => ((key === 'name') === reverse ? 'descending' : 'ascending');

/**
 * @template T
 * @param {(Column<T> | false)[]} wanted
 * @param {T[]} items
 * @param {(item: T) => string} key
 * @param {(item: T) => Child} [detail] a row below the item's own
 * @param {Order} [order]
 */
export function table(wanted, items, key, detail, order) {
  const columns = wanted.filter((column) => column !== false);
  /** @param {Column<T>} column */
  const head = ({ title, kind, head, sort }) => (order && sort
    ? h('th.sortable', { scope: 'col', class: kind, 'aria-sort': order.key === sort ? direction(order) : undefined },
      h('button', { type: 'button', onclick: () => order.choose(sort) }, title, icon('chevron')))
    : h('th', { scope: 'col', class: kind }, head ?? (kind === 'controls' ? h('span.unseen', null, title) : title)));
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
