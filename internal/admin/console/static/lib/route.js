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
