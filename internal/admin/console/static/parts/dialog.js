// Every change is confirmed in a dialog, which then shows its progress or why it failed.
/** @import { Child } from '../lib/dom.js' */
/** @import { Values } from './form.js' */
import { explain } from '../lib/api.js';
import { h, render } from '../lib/dom.js';
import { count } from '../lib/format.js';
import { refreshNow } from '../lib/screen.js';
import { form } from './form.js';
import { problem } from './widgets.js';

/**
 * Reports progress, and returns whether the work should continue. Work that never calls it cannot be stopped.
 * @typedef {(done: number, total?: number) => boolean} Report
 */

/**
 * @param {object} question
 * @param {string} question.title
 * @param {Child | (() => Child)} question.content is a function if it can change
 * @param {string} question.verb
 * @param {boolean} [question.destroys] puts the focus on Cancel
 * @param {(value: Values, report: Report) => Promise<string>} question.run returns a sentence on what it did
 * @returns {Promise<void>} when the dialog has closed
 */
export function ask({ title, content, verb, destroys, run }) {
  const dialog = document.body.appendChild(document.createElement('dialog'));
  /** @type {{ done: number, total?: number } | undefined} */
  let progress;
  let [running, stopping, error] = [false, false, ''];

  /** @type {Report} */
  function report(done, total) {
    progress = { done, total };
    draw();
    return !stopping;
  }

  /** @param {Values} value */
  async function submit(value) {
    if (running) return;
    [running, stopping, error, progress] = [true, false, '', undefined];
    draw();
    try {
      toast(await run(value, report));
      dialog.close();
    } catch (failure) {
      error = explain(failure);
      if (!dialog.open) toast(error);
    }
    running = false;
    draw();
    refreshNow();
  }

  function cancel() {
    stopping = running;
    if (running) draw();
    else dialog.close();
  }

  function draw() {
    const { done = 0, total } = progress ?? {};
    render(dialog, form('dialog', submit,
      h('h2', { id: 'dialog-title' }, title),
      typeof content === 'function' ? content() : content,
      running && h('div.progress', null,
        h('progress', { max: total, value: total && done, 'aria-label': 'Progress' }),
        progress && h('span', null, total ? `${count(done)} of ${count(total)}` : `${count(done)} so far`)),
      problem(error),
      h('div.actions', null,
        h('button.button', { type: 'button', autofocus: destroys, 'aria-disabled': running && (stopping || !progress), onclick: cancel },
          running && progress ? (stopping ? 'Stopping…' : 'Stop') : 'Cancel'),
        h('button.button.primary', { type: 'submit', class: destroys ? 'danger' : undefined, 'aria-disabled': running }, verb))));
  }

  dialog.setAttribute('aria-labelledby', 'dialog-title');
  dialog.oncancel = (event) => {
    event.preventDefault();
    cancel();
  };
  draw();
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve();
    };
  });
}

/** @param {string} text */
export function toast(text) {
  const note = document.createElement('p');
  render(note, text);
  document.getElementById('toasts')?.append(note);
  setTimeout(() => note.remove(), 6000);
}
