/** @import { PageMaker } from '../lib/screen.js' */
/** @import { Message, Retained } from '../lib/types.js' */
import { get, post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { age, bytes, expiry } from '../lib/format.js';
import { isAdmin } from '../lib/gateway.js';
import { Resource } from '../lib/resource.js';
import { shorten } from '../lib/text.js';
import { ask } from '../parts/dialog.js';
import { Listing } from '../parts/listing.js';
import { messageDetail } from '../parts/message.js';
import { sendButton } from '../parts/send.js';
import { disclosure, table } from '../parts/table.js';
import { badge, button, code, empty, heading, loading, problem, quiet } from '../parts/widgets.js';
import { pathOf } from './destinations.js';

/** @param {string} topic */
const clear = (topic) => ask({
  title: 'Clear the retained value?',
  verb: 'Clear',
  destroys: true,
  content: h('p', null, 'New subscribers to ', code(topic), ' get no value until another is retained. Those subscribed now get an empty message.'),
  async run() {
    await post('retained/clear', { topic });
    return `Cleared ${topic}.`;
  },
});

/** @type {PageMaker} */
export function retainedPage(params, left) {
  /** @type {Listing<Retained>} */
  const listing = new Listing('retained', {}, params, left);
  /** @type {Map<string, Resource<Message>>} */
  const opened = new Map();

  /** @param {string} topic */
  function toggle(topic) {
    if (opened.delete(topic)) return;
    const resource = new Resource((signal) => get('retained/value', { topic }, signal), left);
    opened.set(topic, resource);
    resource.load();
  }

  /** @param {Retained} retained */
  function detail({ topic }) {
    const resource = opened.get(topic);
    if (!resource?.value) return resource && (problem(resource.error) || loading());
    return messageDetail(resource.value, () => get('retained/value', { topic, body_bytes: 1 << 28 }));
  }

  /** @param {Retained} retained */
  function name({ topic, copy }) {
    const text = shorten(pathOf(topic), 200);
    return h('div.tagged', null,
      isAdmin() ? disclosure(text, opened.has(topic), () => toggle(topic)) : h('span.name', null, text),
      copy && badge('From another gateway'));
  }

  /** @param {Retained[]} values */
  const list = (values) => table([
    { title: 'Topic', kind: 'main', cell: name },
    { title: 'Stored', kind: 'number', cell: (v) => bytes(v.bytes) },
    { title: 'Age', kind: 'number', cell: (v) => age(v.timestamp) },
    { title: 'Expires', kind: 'number', cell: (v) => (v.expires ? expiry(v.expires) : quiet('never')) },
    isAdmin() && { title: 'Actions', kind: 'controls', cell: (v) => button('Clear', () => clear(v.topic), 'small danger') },
  ], values, (v) => v.topic, detail);

  return {
    title: 'Retained values',
    section: 'retained',
    refresh: listing.refresh,
    view: () => [
      heading('Retained values', 'The last word on a topic, which each new subscriber gets first.', isAdmin() && sendButton()),
      listing.view('Search topics', list, () => empty('retained', 'No retained values',
        'Publish to a topic with MQTT’s retain flag, or with the STOMP header retain:true.')),
    ],
  };
}
