/** @import { PageMaker } from '../lib/screen.js' */
/** @import { Permission, Stop, Trace } from '../lib/types.js' */
/** @import { Values } from '../parts/form.js' */
import { get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { count, label } from '../lib/format.js';
import { Resource } from '../lib/resource.js';
import { remember } from '../lib/route.js';
import { checkbox, field, form, parseHeaders, submitButton } from '../parts/form.js';
import { icon } from '../parts/icons.js';
import { badge, card, code, destinationLink, empty, heading, problem, quiet } from '../parts/widgets.js';

/** @param {string} reason */
const reasonLabel = (reason) => (reason === 'grant' ? 'Denied' : label(reason));

/** @param {Stop} stop */
const stopLine = ({ kind, name, queue, gets, reason, detail }) => h('li', { class: gets ? 'gets' : 'misses' },
  icon(gets ? 'check' : 'cross'),
  h('div', null,
    h('div.tagged', null,
      quiet(label(kind)),
      kind === 'queue' || kind === 'consumer_queue' ? destinationLink(name) : h('strong.name', null, name),
      queue && [quiet('on'), destinationLink(queue)],
      reason && reason !== 'queue' && badge(reasonLabel(reason), gets ? 'info' : 'warn')),
    detail && h('p.quiet.name', null, detail.replace(`${reasonLabel(reason).toLowerCase()}: `, ''))));

/** @param {string} action @param {Permission} permission */
const permissionLine = (action, { allowed, reason }) => h('li', { class: allowed ? 'gets' : 'misses' },
  icon(allowed ? 'check' : 'cross'),
  h('div', null, h('strong', null, `${allowed ? 'May' : 'May not'} ${action}`), reason && h('p.quiet.name', null, reason)));

/** @param {Trace['access']} access */
const rights = (access) =>
  access && card('Rights', h('ul.stops', null, permissionLine('publish', access.publish), permissionLine('subscribe', access.subscribe)));

/** @param {Trace} [trace] */
const refusal = (trace) => trace?.refusal && problem(`The publish would wait or fail: ${trace.refusal}.`);

/** @param {Trace} trace */
function result({ destination, items, more }) {
  if (!items.length) {
    return h('section.card', null, empty('topic', 'Nobody would get it',
      ['No subscription matches ', code(destination), '. Compare its spelling with the subscriptions under Clients and Sessions.']));
  }
  /** @param {string} title @param {Stop[]} stops @param {string} otherwise */
  const group = (title, stops, otherwise) =>
    card(`${title} (${count(stops.length)})`, stops.length ? h('ul.stops', null, stops.map(stopLine)) : h('p.quiet', null, otherwise));
  return [
    h('div.columns', null,
      group('Would get it', items.filter(({ gets }) => gets), 'Nobody.'),
      group('Would not', items.filter(({ gets }) => !gets), 'Nobody who is subscribed is left out.')),
    more > 0 && h('p.quiet', null, `${count(more)} more subscribers are not shown.`),
  ];
}

/** @type {PageMaker} */
export function tracePage(params, left) {
  let asked = { destination: params.get('destination') ?? '', headers: params.get('headers') ?? '', persistent: params.get('persistent') !== 'false' };
  let client = { user: params.get('user') ?? '', role: params.get('role') ?? '', client_id: params.get('client_id') ?? '', sender: params.get('sender') ?? '' };
  /** @type {Resource<Trace>} */
  const resource = new Resource(async (signal) => {
    const header = parseHeaders(asked.headers).map((pair) => pair.join(':'));
    return get('trace', { destination: asked.destination, persistent: asked.persistent, header, ...client }, signal);
  }, left);

  /** @param {Values} value */
  function submit(value) {
    asked = { destination: value('destination'), headers: value('headers'), persistent: !!value('persistent') };
    client = { user: value('user'), role: value('role'), client_id: value('client_id'), sender: value('sender') };
    remember({ ...asked, ...client });
    resource.load();
  }

  return {
    title: 'Trace',
    section: 'trace',
    refresh: async () => asked.destination && !resource.error && resource.refresh(),
    view: () => [
      heading('Trace', 'Where would a message go, and why not there? Nothing is sent.'),
      form('card question', submit,
        field('Destination', { name: 'destination', required: true, value: asked.destination, placeholder: '/topic/plant.7.temp' }),
        field('Headers, for selectors', { name: 'headers', rows: 1, value: asked.headers, placeholder: 'region:eu' }),
        field('Sender, if a connected client', { name: 'sender', value: client.sender, placeholder: 'Client id or address' }),
        field('User, to check its rights', { name: 'user', value: client.user }),
        field('Role from a token or listener', { name: 'role', value: client.role }),
        field('Client id', { name: 'client_id', value: client.client_id }),
        checkbox('Persistent', 'persistent', asked.persistent),
        submitButton('Trace')),
      !resource.error && rights(resource.value?.access),
      !resource.error && refusal(resource.value),
      problem(resource.error) || (resource.value ? result(resource.value) : !asked.destination && h('section.card', null,
        empty('trace', 'Name a destination', 'You get each subscriber, queue and gateway that a message would reach, and the reason for each that it would not.'))),
    ],
  };
}
