/** @import { PageMaker } from '../lib/screen.js' */
/** @import { ActiveStatus, Trouble } from '../lib/types.js' */
import { h } from '../lib/dom.js';
import { age, bytes, count, counted, label, protocolName, rate, sum } from '../lib/format.js';
import { gateway, isAdmin } from '../lib/gateway.js';
import { href } from '../lib/route.js';
import { redraw } from '../lib/screen.js';
import { chart } from '../parts/chart.js';
import { sinceStart } from '../parts/counted.js';
import { icon } from '../parts/icons.js';
import { sendButton } from '../parts/send.js';
import { suggestion } from '../parts/suggestion.js';
import { badge, button, card, empty, facts, figure, heading, quiet } from '../parts/widgets.js';

const fewTroubles = 4;

export function about() {
  const { status } = gateway;
  return status && `${status.name} · ${status.store === 'sql' ? `${status.role} member of a failover group` : 'Badger store'} · up ${age(status.started)}`;
}

/** Returns the title of an alert, its tone, and the page that shows its subject. @param {string} kind @param {string} [subject] */
function styleOf(kind, subject = '') {
  const queue = subject.startsWith('/queue/') ? href('destination', { name: subject }) : undefined;
  /** @type {Record<string, [string, 'warn' | 'bad', string?]>} */
  const kinds = {
    disk: ['Disk low', 'bad'],
    reload_failed: ['Reload failed', 'bad'],
    certificate_expiring: ['Certificate expiring', 'warn'],
    link_down: ['Link down', 'bad', href('network')],
    gateway_unreachable: ['Unreachable', 'bad', href('network')],
    database_unreachable: ['No database', 'bad'],
    link_stalled: ['Link stalled', 'warn', href('network')],
    unreadable: ['Unreadable', 'bad', queue],
    full_queue: ['Queue full', 'bad', queue],
    piling_up: ['Piling up', 'bad', queue ?? href('sessions')],
    unconsumed: ['No consumer', 'warn', queue],
    slow_subscriber: ['Slow subscriber', 'warn', href('clients')],
    absent_backlog: ['Client away', 'warn', href('sessions')],
  };
  return kinds[kind] ?? [label(kind), 'warn', queue];
}

/** @param {Trouble} trouble */
export function troubleLine({ kind, subject, text }) {
  const [title, tone, target] = styleOf(kind, subject);
  return h('li', { key: `${kind} ${subject}` },
    h('span', null, badge(title, tone)), h('p', null, h(target ? 'a.name' : 'strong.name', { href: target }, subject), ' ', quiet(text)));
}

/** Says which kinds of alert have more than the gateway lists. @param {ActiveStatus} status */
const unlisted = ({ troubles, trouble_counts: counts }) => Object.entries(counts).map(([kind, total]) => {
  const listed = troubles.filter((trouble) => trouble.kind === kind).length;
  const [title, tone] = styleOf(kind);
  return listed < total && h('li', { key: kind },
    h('span', null, badge(title, tone)), h('p', null, h('strong', null, `${count(listed)} of ${count(total)}`), ' ', quiet('are in the full list, which has the worst.')));
});

/** @param {ActiveStatus} status */
function graphs(status) {
  const { history } = gateway;
  return h('div.columns', null,
    chart({
      title: 'Message rate', format: rate,
      lines: [{ name: 'Published', points: history.rates((s) => s.published) }, { name: 'Delivered', points: history.rates((s) => s.delivered) }],
    }),
    chart({
      title: 'Backlog', format: count, note: bytes(status.backlog_bytes),
      lines: [{ name: 'Messages waiting', points: history.levels((s) => s.backlog_messages) }],
    }),
    chart({
      title: 'Connections', format: count,
      lines: Object.keys(status.connections).map((protocol) => ({
        name: protocolName(protocol), points: history.levels((s) => s.connections[protocol]),
      })),
    }),
    status.disk_free === null
      ? chart({
        title: 'Storage', format: bytes, inBytes: true, note: 'in the database',
        lines: [{ name: 'Held by messages', points: history.levels((s) => s.backlog_bytes) }],
      })
      : chart({
        title: 'Disk', format: bytes, inBytes: true,
        lines: [{ name: 'Free', points: history.levels((s) => s.disk_free ?? 0) }, { name: 'Held by messages', points: history.levels((s) => s.backlog_bytes) }],
      }));
}

/** @param {string} title @param {Record<string, number>} causes @param {(cause: string) => string} name @param {string} otherwise */
function tally(title, causes, name, otherwise) {
  const found = Object.entries(causes).filter(([, n]) => n > 0);
  return card(title, found.length
    ? facts(...found.map(([cause, n]) => /** @type {[string, string]} */ ([name(cause), count(n)])))
    : h('p.quiet', null, otherwise));
}

/** @param {ActiveStatus} status */
const totals = (status) => h('div.columns.totals', null,
  card('Held now', facts(
    ['Scheduled messages', h('a', { href: href('scheduled') }, count(status.scheduled))],
    ['Retained values', h('a', { href: href('retained') }, count(status.retained))],
    ['Sessions', h('a', { href: href('sessions') }, count(status.sessions))])),
  card('Since the start', facts(
    ['Published', figure(status.published)], ['Delivered', figure(status.delivered)],
    ['Expired', figure(status.expired)], ['Dead-lettered', figure(status.dead_lettered)])),
  tally('Dropped since the start', status.dropped, label, 'No message has been dropped.'),
  tally('Refused since the start', status.refused, (key) => key, 'Nothing has been refused.'));

/** @type {PageMaker} */
export function overviewPage() {
  let showAll = false;
  const toggle = () => {
    showAll = !showAll;
    redraw();
  };

  /** @param {ActiveStatus} status */
  function health(status) {
    const { troubles, published, queues, connections } = status;
    const total = sum(status.trouble_counts);
    // A flood of one kind must not hide another.
    const few = troubles.filter(({ kind }, at) => at < fewTroubles || kind !== troubles[at - 1].kind);
    if (total > 0) {
      return h('section.card.troubles', null,
        h('header', null,
          h('h2', null, icon('warning'), `${counted(total, 'thing')} to look at`),
          troubles.length > few.length && button(showAll ? 'Show fewer' : total > troubles.length ? 'Show more' : 'Show all', toggle, 'small')),
        h('ul', null, (showAll ? troubles : few).map(troubleLine), unlisted(status)));
    }
    if (gateway.error) return undefined;
    if (published + queues + sum(connections) === 0) {
      return h('section.card', null, empty('send', 'Ready for a first message', 'No client is connected, and nothing has been published.',
        suggestion('pub', '/queue/jobs hello')));
    }
    return h('p.card.well', null, icon('check'), h('strong', null, 'All is well.'), quiet('No link is down, no queue is piling up, and there are no dead letters.'));
  }

  return {
    title: 'Overview',
    section: '',
    view() {
      const { status } = gateway;
      return status?.role === 'active' && [
        heading('Overview', about(), isAdmin() && sendButton()), health(status), graphs(status), totals(status),
        sinceStart('Published, delivered, expired, dead-lettered, dropped and refused count'),
      ];
    },
  };
}
