// This module retires a gateway, once the operator has seen what that will do.
/** @import { Forgetting } from '../lib/types.js' */
import { explain, get, post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { count, counted } from '../lib/format.js';
import { ask, toast } from './dialog.js';
import { caution } from './hint.js';
import { code, facts, figure } from './widgets.js';

/** @param {Forgetting['groups'][number]} group */
const groupLine = ({ queue, messages, dead_lettered: isDeadLettered }) => h('p', null, code(queue),
  ` stops collecting. Its backlog of ${counted(messages, 'message')} ${isDeadLettered ? 'is dead-lettered' : 'stays in the queue for its next consumer'}.`);

/** @param {Forgetting} preview */
const describe = (preview) => [
  h('p', null, 'Do this only if ', code(preview.gateway), ' is gone for good. Messages that arrive for it meanwhile are treated like these.'),
  caution(preview.caution),
  h('p', null, h('strong', null, 'At ', code(preview.counted_at), ' only:')),
  h('div.totals', null, facts(
    ['Queue messages that go back to their queues', figure(preview.returned)],
    ['Topic messages that are deleted', figure(preview.removed)],
    ['Messages in doubt that become dead letters', figure(preview.dead_lettered)],
    ['Consumer groups that end', figure(preview.groups.length)])),
  preview.groups.map(groupLine),
  preview.notes.map((note) => h('p.quiet', null, note)),
];

/** @param {Forgetting} done */
function outcome({ gateway, returned, removed, dead_lettered: inDoubt, groups }) {
  const deadLetters = groups.reduce((sum, group) => sum + (group.dead_lettered ? group.messages : 0), inDoubt);
  return `Forgot ${gateway}. Messages here: ${count(returned)} returned, ${count(removed)} deleted, `
    + `${count(deadLetters)} dead-lettered. Groups ended: ${count(groups.length)}.`;
}

let isCounting = false;

/** @param {string} gateway */
export async function forget(gateway) {
  if (isCounting) return;
  isCounting = true;
  const slow = setTimeout(() => toast(`Counting the messages that wait for ${gateway}…`), 500);
  try {
    /** @type {Forgetting} */
    const preview = await get('forget/preview', { gateway });
    ask({
      title: 'Forget the gateway?', verb: 'Forget', destroys: true, content: describe(preview),
      run: async () => outcome(await post('forget', { gateway })),
    });
  } catch (error) {
    toast(explain(error));
  } finally {
    clearTimeout(slow);
    isCounting = false;
  }
}
