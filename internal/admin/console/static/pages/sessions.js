/** @import { PageMaker } from '../lib/screen.js' */
/** @import { Session } from '../lib/types.js' */
import { get, post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { age, bytes, counted, expiry, protocolName } from '../lib/format.js';
import { isAdmin } from '../lib/gateway.js';
import { shorten } from '../lib/text.js';
import { askToDelete } from '../parts/confirm.js';
import { sinceStart } from '../parts/counted.js';
import { Listing } from '../parts/listing.js';
import { subscriptionList } from '../parts/subscriptions.js';
import { disclosure, flip, table } from '../parts/table.js';
import { badge, button, code, empty, facts, figure, heading, quiet } from '../parts/widgets.js';
import { arrivals, oldest } from './destinations.js';

/** @param {Session} session */
const nameOf = ({ client_id: id, name }) => shorten(name ? `${id} · ${name}` : id, 200);

/** @param {Session} session */
const remove = (session) => askToDelete({
  title: 'Delete the session?',
  counted: session,
  describe: ({ depth }) => h('p', null, 'This removes the subscriptions of ', code(nameOf(session)), ' and its ',
    h('strong', null, counted(depth, 'message')), ' for good.'),
  async recount() {
    const { items: [found] } = await get('sessions', { after: String(BigInt(session.id) - 1n), limit: 1 });
    return found?.id === session.id ? found : undefined;
  },
  async remove(mark) {
    await post('sessions/delete', { id: session.id, mark });
    return `Deleted the session of ${nameOf(session)}.`;
  },
});

/** @param {Session} session */
const detail = (session) => h('div.message', null, subscriptionList(session), facts(
  ['Client id', session.client_id], ['User', session.user || quiet('none')], ['Subscriptions', figure(session.subscription_count)],
  ['Holds', bytes(session.bytes)], ['Unacknowledged', figure(session.unacknowledged)]));

/** @type {PageMaker} */
export function sessionsPage(params, left) {
  /** @type {Listing<Session>} */
  const listing = new Listing('sessions', {}, params, left);
  /** @type {Set<string>} */
  const opened = new Set();

  /** @param {Session} session */
  const title = (session) => h('div.tagged', null,
    disclosure(nameOf(session), opened.has(session.id), () => flip(opened, session.id)), session.denied_subscriptions > 0 && badge('Denied', 'bad'));

  /** @param {Session[]} sessions */
  const list = (sessions) => table([
    { title: 'Session', kind: 'main', sort: 'name', cell: (s) => title(s) },
    { title: 'Protocol', cell: (s) => protocolName(s.protocol) },
    { title: 'State', cell: (s) => (s.connected ? badge('Connected', 'good') : badge(s.left ? `Offline ${age(s.left)}` : 'Offline')) },
    { title: 'Expires', kind: 'number', cell: (s) => (s.connected ? quiet('–') : expiry(s.expires)) },
    { title: 'Depth', kind: 'number', sort: 'depth', cell: (s) => h('strong', null, figure(s.depth)) },
    { title: 'Oldest', kind: 'number', sort: 'age', cell: oldest },
    { title: 'Rate in', kind: 'number', sort: 'rate', cell: arrivals },
    { title: 'Dropped', kind: 'number', cell: (s) => figure(s.dropped) },
    isAdmin() && { title: 'Actions', kind: 'controls', cell: (s) => !s.connected && button('Delete', () => remove(s), 'small danger') },
  ], sessions, (s) => s.id, (s) => opened.has(s.id) && detail(s), listing.order());

  return {
    title: 'Sessions',
    section: 'sessions',
    refresh: listing.refresh,
    view: () => [
      heading('Sessions', 'MQTT sessions and durable subscriptions, which collect messages while their client is away.'),
      listing.view('Search by client id, name or user', list, () => empty('session', 'No sessions',
        'An MQTT client gets one by connecting without a clean session, and a STOMP or JMS client by subscribing durably under a client id.')),
      sinceStart('Dropped counts', 'since the session was made'),
    ],
  };
}
