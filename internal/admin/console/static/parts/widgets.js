// This module has the small components that pages are made of.
/** @import { Child } from '../lib/dom.js' */
/** @import { IconName } from './icons.js' */
import { h } from '../lib/dom.js';
import { count } from '../lib/format.js';
import { href } from '../lib/route.js';
import { icon } from './icons.js';

/** @param {Child} title @param {Child} about @param {Child[]} actions */
export const heading = (title, about, ...actions) =>
  h('header.heading', null, h('div', null, h('h1', null, title), h('p', null, about)), h('div.actions', null, actions));

/** @param {string} title @param {Child[]} content */
export const card = (title, ...content) => h('section.card', null, h('h2', null, title), content);

/** @param {Child} text @param {() => unknown} onclick @param {'primary' | 'danger' | 'small' | 'small danger'} [kind] */
export const button = (text, onclick, kind) => h('button.button', { type: 'button', class: kind, onclick }, text);

/** @param {Child} text @param {'good' | 'warn' | 'bad' | 'info'} [tone] */
export const badge = (text, tone) => h('span.badge', { class: tone }, text);

/** @param {string} text */
export const problem = (text) => text && h('p.problem', { role: 'alert' }, icon('warning'), h('span', null, text));

/** @param {IconName} picture @param {string} title @param {Child} advice @param {Child[]} more */
export const empty = (picture, title, advice, ...more) =>
  h('div.empty', null, icon(picture), h('h3', null, title), h('p', null, advice), more);

export const loading = () => h('p.loading', null, 'Loading…');

/** @param {string} text */
export const code = (text) => h('code', null, text);

/** @param {Child} text */
export const quiet = (text) => h('span.quiet', null, text);

/** Dims a zero, so that the other numbers stand out. @param {number} n */
export const figure = (n) => (n ? count(n) : quiet('0'));

/** @param {string} name @param {Child} [text] */
export const destinationLink = (name, text = name) => h('a.name', { href: href('destination', { name }) }, text);

/** @param {string} kind @param {([string, Child] | false)[]} pairs */
const terms = (kind, pairs) =>
  h('dl', { class: kind }, pairs.map((pair) => pair && h('div', null, h('dt', null, pair[0]), h('dd', null, pair[1]))));

/** A row of large figures. @param {([string, Child] | false)[]} pairs */
export const stats = (...pairs) => terms('card stats', pairs);

/** A list of names and values. @param {([string, Child] | false)[]} pairs */
export const facts = (...pairs) => terms('facts', pairs);
