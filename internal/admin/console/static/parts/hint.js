// This module shows the gateway's hint on a selector that probably does not mean what was typed.
import { get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { Resource } from '../lib/resource.js';
import { icon } from './icons.js';

/** A warning that stops nothing. @param {string | undefined} text */
export const caution = (text) => text && h('p.caution', null, icon('warning'), h('span', null, text));

/** @param {string | undefined} hint */
export const hintNote = (hint) => caution(hint && `Check the selector: ${hint}`);

/** Returns a view that asks for the hint whenever it is given another selector. @param {AbortSignal} left */
export function selectorHint(left) {
  let asked = '';
  /** @type {Resource<{ hint: string }>} */
  const answer = new Resource((signal) => get('selector', { selector: asked }, signal), left);
  return (/** @type {string} */ selector) => {
    if (selector !== asked) {
      asked = selector;
      answer.value = undefined;
      answer.load();
    }
    return hintNote(answer.value?.hint);
  };
}
