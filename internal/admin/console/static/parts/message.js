// This module shows one message, as a row of a table and in full.
/** @import { View } from '../lib/dom.js' */
/** @import { Message } from '../lib/types.js' */
import { explain } from '../lib/api.js';
import { asHex, asJSON, asText, bytesOf, isJSON } from '../lib/body.js';
import { h } from '../lib/dom.js';
import { bytes, count, moment } from '../lib/format.js';
import { redraw } from '../lib/screen.js';
import { shorten } from '../lib/text.js';
import { toast } from './dialog.js';
import { button, facts, quiet } from './widgets.js';

/** @param {Message} message */
export function preview({ size, encoding, body }) {
  if (!size) return quiet('empty');
  return encoding === 'base64' ? quiet('binary') : h('span.preview', null, shorten(body.slice(0, 400).replace(/[ \t\r\n]+/g, ' '), 140) || '␣');
}

const formats = { Text: asText, JSON: asJSON, Hex: asHex };

/** @typedef {keyof typeof formats} Format */

/** @type {WeakMap<Message, { offered: Format[], format: Format, body: View }>} kept, so that a refresh does not lay a long body out again */
const shown = new WeakMap();

/** @param {Message} message @param {Format} [format] */
function show(message, format) {
  /** @type {Format[]} */
  const offered = isJSON(message) ? ['Text', 'JSON', 'Hex'] : ['Text', 'Hex'];
  format ??= message.encoding === 'base64' ? 'Hex' : offered.includes('JSON') ? 'JSON' : 'Text';
  const state = { offered, format, body: h('pre.body', { class: format.toLowerCase(), tabindex: 0 }, formats[format](message)) };
  shown.set(message, state);
  return state;
}

/** @param {Message} message */
function download(message) {
  const link = document.createElement('a');
  link.href = URL.createObjectURL(new Blob([bytesOf(message)], { type: 'application/octet-stream' }));
  link.download = `${message.id}.bin`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** @param {Message} message @param {() => Promise<Message>} [whole] fetches it again with all of its body */
export function messageDetail(message, whole) {
  const { offered, format, body } = shown.get(message) ?? show(message);
  const fetchWhole = message.truncated ? whole : async () => message;
  /** @param {Format} choice */
  const tab = (choice) => {
    const onclick = () => {
      show(message, choice);
      redraw();
    };
    return h('button', { type: 'button', 'aria-pressed': choice === format, onclick }, choice);
  };
  return h('div.message', null,
    h('div', null,
      h('div.actions', null,
        h('div.segments', { role: 'group', 'aria-label': 'Show the body as' }, offered.map(tab)),
        quiet(message.truncated ? `The start of ${bytes(message.size)}` : bytes(message.size)),
        fetchWhole && button('Download', () => fetchWhole().then(download, (error) => toast(explain(error))), 'small')),
      body),
    h('div', null,
      facts(
        ['Id', message.id],
        ['Destination', message.destination],
        !!message.dead_letter && ['Origin', message.dead_letter.origin],
        !!message.dead_letter?.cause && ['Cause', message.dead_letter.cause],
        ['Sent', moment(message.timestamp)],
        message.expires > 0 && ['Expires', moment(message.expires)],
        ['Delivery', `${message.persistent ? 'persistent' : 'transient'}, priority ${message.priority}`],
        message.deliveries > 0 && ['Deliveries', count(message.deliveries)]),
      message.headers.length > 0 && [h('h3', null, 'Headers'), facts(...message.headers)]));
}
