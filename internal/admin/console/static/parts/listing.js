/** @import { Query } from '../lib/api.js' */
/** @import { Child } from '../lib/dom.js' */
/** @import { List } from '../lib/types.js' */
/** @import { Order } from './table.js' */
import { get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { Resource } from '../lib/resource.js';
import { amend, currentRoute } from '../lib/route.js';
import { redraw } from '../lib/screen.js';
import { verbatim } from './form.js';
import { icon } from './icons.js';
import { empty, loading, problem } from './widgets.js';

/**
 * A Pager holds one page of one of the API's lists, however long the list is. The address says which page that is.
 * @template T
 * @template {List<T>} [L=List<T>]
 * @extends {Resource<L>}
 */
export class Pager extends Resource {
  /** @type {string[]} where each page before this one ended */
  #trail = currentRoute().params.getAll('after');

  /** @param {(after: string | undefined, signal: AbortSignal) => Promise<L>} fetchPage @param {AbortSignal} left */
  constructor(fetchPage, left) {
    super((signal) => fetchPage(this.after, signal), left);
  }

  /** @returns {string | undefined} */
  get after() {
    return this.#trail.at(-1);
  }

  /** @param {string[]} trail @param {Query} [changes] @param {'push' | 'replace'} [how] */
  #turn(trail, changes = {}, how = 'push') {
    this.#trail = trail;
    amend({ ...changes, after: trail }, how);
    redraw();
    return this.load();
  }

  /** Goes to the first page. @param {Query} changes what else is new in the address @param {'push' | 'replace'} [how] */
  restart(changes, how) {
    return this.#turn([], changes, how);
  }

  /**
   * @param {(items: T[]) => Child} show
   * @param {() => Child} none
   * @param {() => Child} [noMore] is for a later page that is empty
   */
  view(show, none, noMore = () => empty('check', 'Nothing is left on this page', 'Go back to the previous one.')) {
    const { value, error } = this;
    if (!value) return error ? problem(error) : loading();
    const nothing = this.after ? noMore : none;
    // A disabled button would lose the keyboard's focus.
    /** @param {string} text @param {unknown} possible @param {() => string[]} trail */
    const step = (text, possible, trail) => h('button.button.small', {
      type: 'button', 'aria-disabled': !possible, onclick: () => possible && this.#turn(trail()),
    }, text);
    return [
      problem(error),
      value.items.length ? show(value.items) : nothing(),
      (this.after || value.next) && h('nav.pager', { 'aria-label': 'Pages' },
        h('span', null, `Page ${this.#trail.length + 1}`),
        step('Previous', this.after, () => this.#trail.slice(0, -1)),
        step('Next', value.next, () => (this.after === value.next ? this.#trail : [...this.#trail, value.next]))),
    ];
  }
}

/**
 * A Pager in a card, with a search and an order that run on the gateway.
 * @template T
 */
export class Listing {
  #search;
  #sort;
  #reverse;
  #pager;
  #timer = 0;

  /** @param {string} route @param {Query} query @param {URLSearchParams} params @param {AbortSignal} left */
  constructor(route, query, params, left) {
    this.#search = params.get('search') ?? '';
    this.#sort = params.get('sort') ?? '';
    this.#reverse = params.get('reverse') === 'true';
    const asked = () => ({ ...query, search: this.#search, sort: this.#sort, reverse: this.#reverse || undefined, limit: 50 });
    this.#pager = /** @type {Pager<T>} */ (new Pager((after, signal) => get(route, { ...asked(), after }, signal), left));
    left.addEventListener('abort', () => clearTimeout(this.#timer));
  }

  refresh = () => this.#pager.refresh();

  /** @param {{ target: HTMLInputElement }} event */
  #typed = ({ target }) => {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      // Back undoes a whole search, and not each of its letters.
      const how = this.#search && !this.#pager.after ? 'replace' : 'push';
      this.#search = target.value;
      this.#pager.restart({ search: this.#search }, how);
    }, 150);
  };

  /** @param {string} [natural] the key by which the list is sorted unless another is chosen @returns {Order} */
  order(natural = '') {
    const key = this.#sort || natural;
    /** @param {string} chosen */
    const choose = (chosen) => {
      this.#reverse = chosen === key && !this.#reverse;
      this.#sort = chosen === natural ? '' : chosen;
      this.#pager.restart({ sort: this.#sort, reverse: this.#reverse || undefined });
    };
    return { key, reverse: this.#reverse, choose };
  }

  /** @param {string} prompt @param {(items: T[]) => Child} show @param {() => Child} none */
  view(prompt, show, none) {
    const unmatched = () => empty('search', 'Nothing matches', `Try a shorter part of “${this.#search}”, a wildcard, or clear the search.`);
    return h('section.card', null,
      h('div.toolbar', null, h('label.search', null, icon('search'),
        h('input', { ...verbatim, type: 'search', placeholder: prompt, 'aria-label': prompt, value: this.#search, oninput: this.#typed }),
        h('kbd', { 'aria-hidden': true }, '/'))),
      this.#pager.view(show, this.#search ? unmatched : none));
  }
}
