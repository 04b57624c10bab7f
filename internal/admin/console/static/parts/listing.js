/** @import { Query } from '../lib/api.js' */
/** @import { Child } from '../lib/dom.js' */
/** @import { List } from '../lib/types.js' */
import { get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { Resource } from '../lib/resource.js';
import { remember } from '../lib/route.js';
import { redraw } from '../lib/screen.js';
import { verbatim } from './form.js';
import { icon } from './icons.js';
import { empty, loading, problem } from './widgets.js';

/**
 * A Pager holds one page of one of the API's lists, however long the list is.
 * @template T
 * @extends {Resource<List<T>>}
 */
export class Pager extends Resource {
  /** @type {string[]} where each page before this one ended */
  #trail = [];

  /** @param {string} route @param {() => Query} query @param {AbortSignal} left */
  constructor(route, query, left) {
    super((signal) => get(route, { ...query(), after: this.after }, signal), left);
  }

  /** @returns {string | undefined} */
  get after() {
    return this.#trail.at(-1);
  }

  /** @param {string[]} trail */
  #turn(trail) {
    this.#trail = trail;
    redraw();
    return this.load();
  }

  restart() {
    return this.#turn([]);
  }

  /** @param {(items: T[]) => Child} show @param {() => Child} none */
  view(show, none) {
    const { value, error } = this;
    if (!value) return error ? problem(error) : loading();
    const nothing = this.after ? () => empty('check', 'Nothing is left on this page', 'Go back to the previous one.') : none;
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
 * A Pager in a card, with a search that runs on the gateway.
 * @template T
 */
export class Listing {
  #search;
  #pager;
  #timer = 0;

  /** @param {string} route @param {Query} query @param {URLSearchParams} params @param {AbortSignal} left */
  constructor(route, query, params, left) {
    this.#search = params.get('search') ?? '';
    this.#pager = /** @type {Pager<T>} */ (new Pager(route, () => ({ ...query, search: this.#search, limit: 50 }), left));
    left.addEventListener('abort', () => clearTimeout(this.#timer));
  }

  refresh = () => this.#pager.refresh();

  /** @param {{ target: HTMLInputElement }} event */
  #typed = ({ target }) => {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#search = target.value;
      remember({ search: this.#search });
      this.#pager.restart();
    }, 150);
  };

  /** @param {string} prompt @param {(items: T[]) => Child} show @param {() => Child} none */
  view(prompt, show, none) {
    const unmatched = () => empty('search', 'Nothing matches', `Try a shorter part of “${this.#search}”, or clear the search.`);
    return h('section.card', null,
      h('div.toolbar', null, h('label.search', null, icon('search'),
        h('input', { ...verbatim, type: 'search', placeholder: prompt, 'aria-label': prompt, value: this.#search, oninput: this.#typed }),
        h('kbd', { 'aria-hidden': true }, '/'))),
      this.#pager.view(show, this.#search ? unmatched : none));
  }
}
