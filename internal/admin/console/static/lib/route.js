// The part of the address after "#/" names a page and what it shows, so every view can be bookmarked.
/** @import { Query } from './api.js' */
import { queryString } from './api.js';

export function currentRoute() {
  const [path, ...query] = location.hash.replace(/^#\/?/, '').split('?');
  return { path, params: new URLSearchParams(query.join('?')) };
}

/** @param {string} path @param {Query} [query] */
export const href = (path, query = {}) => `#/${path}${queryString(query)}`;

/** Notes what the page shows in its address, without opening it again. @param {Query} query */
export function remember(query) {
  history.replaceState(null, '', href(currentRoute().path, query));
}

/**
 * Changes some parameters of the address, and keeps the others.
 * @param {Query} changes
 * @param {'push' | 'replace'} how says whether Back undoes the change
 */
export function amend(changes, how) {
  const { path, params } = currentRoute();
  const kept = Object.fromEntries([...params.keys()].map((key) => [key, params.getAll(key)]));
  const address = href(path, { ...kept, ...changes });
  if (address === href(path, kept)) return;
  if (how === 'push') history.pushState(null, '', address);
  else history.replaceState(null, '', address);
}
