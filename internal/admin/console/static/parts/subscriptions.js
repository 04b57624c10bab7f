/** @import { Subscriber } from '../lib/types.js' */
import { h } from '../lib/dom.js';
import { count } from '../lib/format.js';
import { badge, code, destinationLink, quiet } from './widgets.js';

/** Lists the subscriptions of a client or a session. @param {Subscriber} subscriber */
export function subscriptionList({ subscriptions, subscription_count: total }) {
  return h('div', null,
    h('h3', null, 'Subscriptions'),
    h('ul.subscriptions', null,
      subscriptions.map(({ destination, selector, denied }) => h('li', null,
        destinationLink(destination), selector && [quiet(' where '), code(selector)],
        denied && [' ', badge('Denied', 'bad'), h('p.quiet', null, `It gets nothing outside its grants: ${denied}.`)])),
      total > subscriptions.length && h('li', null, quiet(`and ${count(total - subscriptions.length)} more`)),
      !total && h('li', null, quiet('None.'))));
}
