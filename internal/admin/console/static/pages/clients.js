/** @import { PageMaker } from '../lib/screen.js' */
/** @import { Client } from '../lib/types.js' */
import { post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { age, moment, protocolName } from '../lib/format.js';
import { isAdmin } from '../lib/gateway.js';
import { shorten } from '../lib/text.js';
import { sinceStart } from '../parts/counted.js';
import { ask } from '../parts/dialog.js';
import { Listing } from '../parts/listing.js';
import { subscriptionList } from '../parts/subscriptions.js';
import { suggestion } from '../parts/suggestion.js';
import { disclosure, flip, table } from '../parts/table.js';
import { badge, button, code, empty, facts, figure, heading, quiet } from '../parts/widgets.js';

/** @param {Client} client */
const nameOf = (client) => shorten(client.client_id, 200) || client.address;

/** @param {Client} client */
const kick = (client) => ask({
  title: 'Kick the client?',
  verb: 'Kick',
  destroys: true,
  content: h('p', null, 'This closes the connection of ', code(nameOf(client)),
    '. What it holds unacknowledged from a queue or a session is delivered again, and it is free to reconnect.'),
  async run() {
    await post('kick', { id: client.id });
    return `Kicked ${nameOf(client)}.`;
  },
});

/** @param {Client} client */
const detail = (client) => h('div.message', null, subscriptionList(client), facts(
  ['Client id', client.client_id || quiet('none')], ['Address', client.address], ['Connected', moment(client.since)]));

/** @type {PageMaker} */
export function clientsPage(params, left) {
  /** @type {Listing<Client>} */
  const listing = new Listing('clients', {}, params, left);
  /** @type {Set<string>} */
  const opened = new Set();

  /** @param {Client[]} clients */
  const list = (clients) => table([
    {
      title: 'Client', kind: 'main',
      cell: (c) => h('div.tagged', null, disclosure(nameOf(c), opened.has(c.id), () => flip(opened, c.id)),
        c.denied_subscriptions > 0 && badge('Denied', 'bad'),
        c.slow ? badge('Slow', 'warn') : c.window_full && badge('Window full', 'info')),
    },
    { title: 'Protocol', cell: (c) => `${protocolName(c.protocol)} ${c.version}` },
    { title: 'User', cell: (c) => shorten(c.user, 24) || quiet('–') },
    { title: 'Connected', kind: 'number', cell: (c) => age(c.since) },
    { title: 'Subscriptions', kind: 'number', cell: (c) => figure(c.subscription_count) },
    { title: 'Unacknowledged', kind: 'number', cell: (c) => figure(c.unacknowledged) },
    { title: 'Waiting', kind: 'number', cell: (c) => figure(c.waiting) },
    { title: 'Dropped', kind: 'number', cell: (c) => figure(c.dropped) },
    isAdmin() && { title: 'Actions', kind: 'controls', cell: (c) => button('Kick', () => kick(c), 'small danger') },
  ], clients, (c) => c.id, (c) => opened.has(c.id) && detail(c));

  return {
    title: 'Clients',
    section: 'clients',
    refresh: listing.refresh,
    view: () => [
      heading('Clients', 'Who is connected now. Open one for its address and subscriptions.'),
      listing.view('Search by id, address or user', list, () => empty('client', 'No client is connected',
        'A client shows here while it is connected.', suggestion('sub', '/queue/jobs'))),
      sinceStart('Dropped counts', 'since the subscription or session was made'),
    ],
  };
}
