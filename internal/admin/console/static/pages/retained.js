/** @import { PageMaker } from '../lib/screen.js' */
/** @import { Message, Retained } from '../lib/types.js' */
import { NotFoundError, get, post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { age, bytes, expiry } from '../lib/format.js';
import { isAdmin } from '../lib/gateway.js';
import { Resource } from '../lib/resource.js';
import { redraw } from '../lib/screen.js';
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
  /** @type {Map<string, Resource<Message | undefined>>} */
  const opened = new Map();
  /** @type {Set<string>} the topics whose values have gone while they were open */
  const gone = new Set();
  /** @type {Set<string>} the topics that were last drawn, which alone are kept up to date */
  let shown = new Set();

  /** Keeps the message that is shown unless it has been replaced, so that its chosen format stays. @param {string} topic @param {AbortSignal} signal */
  async function read(topic, signal) {
    try {
      /** @type {Message} */
      const message = await get('retained/value', { topic }, signal);
      const before = opened.get(topic)?.value;
      gone.delete(topic);
      return JSON.stringify(before) === JSON.stringify(message) ? before : message;
    } catch (error) {
      if (!(error instanceof NotFoundError)) throw error;
      gone.add(topic);
      return undefined;
    }
  }

  /** @param {string} topic */
  function toggle(topic) {
    gone.delete(topic);
    if (opened.delete(topic)) return;
    const resource = new Resource((signal) => read(topic, signal), left);
    opened.set(topic, resource);
    resource.load();
  }

  /** Reads the open values after the list, so that none is older than its row. */
  async function refresh() {
    const followed = [...shown, ...gone];
    await listing.refresh();
    await Promise.all(followed.map((topic) => opened.get(topic)?.refresh()));
  }

  /** @param {Retained} retained */
  function detail({ topic }) {
    const resource = opened.get(topic);
    shown.add(topic);
    if (!resource || gone.has(topic)) return undefined;
    if (!resource.value || resource.error) return problem(resource.error) || loading();
    return messageDetail(resource.value, () => get('retained/value', { topic, body_bytes: 1 << 28 }));
  }

  /** @param {string} topic */
  function goneNote(topic) {
    const dismiss = () => {
      toggle(topic);
      redraw();
    };
    return h('p.card.notice', { role: 'status', key: topic },
      h('span', null, 'The value of ', code(shorten(pathOf(topic), 200)), ' has been cleared, or has expired.'), button('Dismiss', dismiss, 'small'));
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
    { title: 'Size', kind: 'number', cell: (v) => bytes(v.size) },
    { title: 'Age', kind: 'number', cell: (v) => age(v.timestamp) },
    { title: 'Expires', kind: 'number', cell: (v) => (v.expires ? expiry(v.expires) : quiet('never')) },
    isAdmin() && { title: 'Actions', kind: 'controls', cell: (v) => button('Clear', () => clear(v.topic), 'small danger') },
  ], values, (v) => v.topic, detail);

  return {
    title: 'Retained values',
    section: 'retained',
    refresh,
    view() {
      shown = new Set();
      return [
        heading('Retained values', 'The last word on a topic, which each new subscriber gets first.', isAdmin() && sendButton()),
        [...gone].map(goneNote),
        listing.view('Search topics', list, () => empty('retained', 'No retained values',
          'Publish to a topic with MQTT’s retain flag, or with the STOMP header retain:true.')),
      ];
    },
  };
}
