// Fields keep what is typed in them, and are read when their form is submitted.
/** @import { Child, Prop } from '../lib/dom.js' */
import { h } from '../lib/dom.js';

/** @typedef {(name: string) => string} Values */

/** @param {string} kind its class @param {(value: Values) => unknown} submit @param {Child[]} content */
export function form(kind, submit, ...content) {
  /** @param {SubmitEvent & { currentTarget: HTMLFormElement }} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const data = new FormData(event.currentTarget);
    submit((name) => String(data.get(name) ?? ''));
  };
  return h('form', { class: kind, onsubmit }, content);
}

export const verbatim = { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false' };

/** With rows, it is a text area. @param {string} label @param {Record<string, Prop>} props @param {string} [hint] */
export const field = (label, { value, ...props }, hint) =>
  h('label.field', null,
    h('span', null, label),
    h(props.rows ? 'textarea' : 'input', { ...verbatim, ...props, defaultValue: value ?? '' }),
    hint && h('small', null, hint));

/** @param {string} label @param {string} name @param {boolean} checked at first */
export const checkbox = (label, name, checked) => h('label.check', null, h('input', { type: 'checkbox', name, checked }), label);

/** @param {string} text */
export const submitButton = (text) => h('button.button.primary', { type: 'submit' }, text);

/** Reads lines of name:value. @param {string} text @returns {[string, string][]} */
export function parseHeaders(text) {
  return text.split(/\r?\n/).filter((line) => line.trim()).map((line) => {
    const colon = line.indexOf(':');
    if (colon < 1) throw new Error(`the header “${line}” must be written name:value`);
    return [line.slice(0, colon).trim(), line.slice(colon + 1).trim()];
  });
}
