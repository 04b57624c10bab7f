import { post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { newQueueNote, previewOf, warnFirst } from './confirm.js';
import { ask } from './dialog.js';
import { checkbox, field, parseHeaders } from './form.js';
import { icon } from './icons.js';
import { button, code } from './widgets.js';

/** @param {string} [to] */
async function send(to) {
  const warn = warnFirst('Send');
  // If the gateway does not answer, sending will say so.
  const note = to ? await previewOf(to).then(newQueueNote, () => '') : '';
  return ask({
    title: 'Send a message',
    verb: 'Send',
    content: [
      to ? h('p', null, 'To ', code(to))
        : field('Destination', { name: 'destination', required: true, placeholder: '/queue/jobs or plant/7/temp' }),
      note && h('p', null, note),
      field('Body', { name: 'body', rows: 6 }),
      field('Headers', { name: 'headers', rows: 2, placeholder: 'content-type:application/json' }, 'One name:value on each line.'),
      h('div.checks', null,
        checkbox('Persistent', 'persistent', true),
        !to?.startsWith('/queue/') && checkbox('Retain (topics)', 'retain', false),
        checkbox('Body is base64', 'base64', false)),
    ],
    async run(value, _, isWanted) {
      const destination = to ?? value('destination');
      const headers = Object.fromEntries(parseHeaders(value('headers')));
      const warning = note ? '' : newQueueNote(await previewOf(destination));
      if (!isWanted()) return 'Nothing was sent.';
      warn(warning);
      const sent = await post('messages', {
        destination, body: value('body'), encoding: value('base64') ? 'base64' : 'utf-8',
        headers, persistent: !!value('persistent'), retain: !!value('retain'),
      });
      return `Sent to ${destination}.${sent.new_queue ? ' That made a new queue.' : ''}`;
    },
  });
}

/** @param {string} [to] asked for, if absent @param {() => unknown} [then] */
export const sendButton = (to, then) => button([icon('send'), 'Send a message'], () => send(to).then(then), 'primary');
