// This module makes sure that a change touches only what its dialog has told the operator about.
/** @import { Child } from '../lib/dom.js' */
/** @import { Preview } from '../lib/types.js' */
import { get } from '../lib/api.js';
import { Warning, ask } from './dialog.js';
import { checkbox } from './form.js';

/** @param {string} destination @param {'send' | 'move'} [action] @returns {Promise<Preview>} */
export const previewOf = (destination, action) => get('preview', { destination, action });

/** @param {Preview} preview */
export const newQueueNote = ({ destination, new_queue: isNew }) => (isNew ? `There is no queue ${destination}, so this makes a new one.` : '');

/**
 * Returns a check that stops a dialog's work with a warning, and lets it pass once the operator has seen that warning.
 * @param {string} verb the dialog's button
 */
export function warnFirst(verb) {
  let seen = '';
  /** @param {string} warning is empty if there is nothing to say @param {string} [subject] is the same for as long as the warning means the same */
  return (warning, subject = warning) => {
    if (!warning || subject === seen) return;
    seen = subject;
    throw new Warning(`${warning} Press ${verb} again to go ahead.`);
  };
}

/**
 * Asks before it deletes a queue or a session. If messages have arrived meanwhile, it asks again with the new count.
 * @template {{ mark?: string }} T
 * @param {object} question
 * @param {string} question.title
 * @param {T} question.counted
 * @param {(counted: T) => Child} question.describe
 * @param {() => Promise<T | undefined>} question.recount
 * @param {(mark?: string) => Promise<string>} question.remove returns a sentence on what it did
 */
export const askToDelete = ({ title, counted, describe, recount, remove }) => ask({
  title,
  verb: 'Delete',
  destroys: true,
  content: () => [describe(counted), checkbox('Also delete messages that arrive after this count', 'uncounted', false)],
  async run(value) {
    try {
      return await remove(value('uncounted') ? undefined : counted.mark);
    } catch (error) {
      counted = await recount().catch(() => undefined) ?? counted;
      throw error;
    }
  },
});
