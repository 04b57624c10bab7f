// Every change is confirmed in a dialog, which then shows its progress or why it failed.
/** @import { Child } from '../lib/dom.js' */
/** @import { Values } from './form.js' */
import { explain } from '../lib/api.js';
import { h, render } from '../lib/dom.js';
import { count } from '../lib/format.js';
import { refreshNow } from '../lib/screen.js';
import { form } from './form.js';
import { icon } from './icons.js';
import { problem } from './widgets.js';

// A failure that comes after its dialog has closed is shown for longer, since nobody is waiting for it.
const failureTime = 30_000;

/**
 * Reports progress, and returns whether the work should continue. Work that never calls it cannot be stopped.
 * @typedef {(done: number, total?: number) => boolean} Report
 */

/** A Warning stops a dialog's work before anything has changed, to ask again. */
export class Warning extends Error {}

/** @type {Set<() => void>} has a function that closes each open question */
const openQuestions = new Set();
let dialogsMade = 0;

/**
 * Opens a dialog that Escape and its close button always close.
 * @param {string} title
 * @param {(heading: Child) => Child} view
 */
export function modal(title, view) {
  const element = document.body.appendChild(document.createElement('dialog'));
  const id = `dialog-title-${++dialogsMade}`;
  const close = () => element.close();
  // The close button comes last, so that the first field gets the focus.
  const draw = () => render(element, [
    view(h('h2', { id }, title)),
    h('button.close', { type: 'button', onclick: close }, icon('cross'), h('span.unseen', null, 'Close')),
  ]);
  /** @type {Promise<void>} */
  const closed = new Promise((resolve) => {
    element.onclose = () => {
      element.remove();
      resolve();
    };
  });
  element.setAttribute('aria-labelledby', id);
  draw();
  element.showModal();
  return { draw, close, closed, isOpen: () => element.open };
}

/**
 * Closing the dialog stops the work at its next report. A request that is under way goes on, and its outcome is still shown.
 * @param {object} question
 * @param {string} question.title
 * @param {Child | (() => Child)} question.content is a function if it can change
 * @param {string} question.verb
 * @param {boolean} [question.destroys] puts the focus on Cancel
 * @param {(value: Values, report: Report, isWanted: () => boolean) => Promise<string>} question.run returns a sentence on what it did
 * @returns {Promise<void>} when the dialog has closed
 */
export async function ask({ title, content, verb, destroys, run }) {
  /** @type {{ done: number, total?: number } | undefined} */
  let progress;
  let [running, stopping, error] = [false, false, ''];
  const dialog = modal(title, view);
  const isWanted = () => dialog.isOpen() && !stopping;
  const reportFailure = () => toast(`${title.replace(/\?$/, '')}: ${error}`, failureTime);

  /** @type {Report} */
  function report(done, total) {
    progress = { done, total };
    dialog.draw();
    return isWanted();
  }

  /** @param {Values} value */
  async function submit(value) {
    if (running) return;
    [running, stopping, error, progress] = [true, false, '', undefined];
    dialog.draw();
    try {
      toast(await run(value, report, isWanted));
      dialog.close();
    } catch (failure) {
      error = failure instanceof Warning && !dialog.isOpen() ? 'Nothing was changed.' : explain(failure);
      if (!dialog.isOpen()) reportFailure();
    }
    running = false;
    dialog.draw();
    refreshNow();
  }

  function stop() {
    stopping = true;
    dialog.draw();
  }

  /** The operator may not have read the error yet. */
  function closeUnasked() {
    if (error) reportFailure();
    dialog.close();
  }

  /** @param {Child} heading @returns {Child} */
  function view(heading) {
    const { done = 0, total } = progress ?? {};
    return form('dialog', submit,
      heading,
      typeof content === 'function' ? content() : content,
      running && h('div.progress', null,
        h('progress', { max: total, value: total && done, 'aria-label': 'Progress' }),
        progress && [
          h('span', null, total ? `${count(done)} of ${count(total)}` : `${count(done)} so far`),
          h('button.button.small', { type: 'button', 'aria-disabled': stopping, onclick: stop }, stopping ? 'Stopping…' : 'Stop'),
        ]),
      problem(error),
      h('div.actions', null,
        h('button.button', { type: 'button', autofocus: destroys, onclick: () => dialog.close() }, 'Cancel'),
        h('button.button.primary', { type: 'submit', class: destroys ? 'danger' : undefined, 'aria-disabled': running }, verb)));
  }

  openQuestions.add(closeUnasked);
  await dialog.closed;
  openQuestions.delete(closeUnasked);
  if (running) toast('Still waiting for the gateway. The outcome will show here.');
}

/** Closes the dialogs that ask for a change, which would hide the login page. */
export function closeQuestions() {
  for (const close of openQuestions) close();
}

/** @param {string} text @param {number} [milliseconds] */
export function toast(text, milliseconds = 6000) {
  const note = document.createElement('p');
  render(note, text);
  document.getElementById('toasts')?.append(note);
  setTimeout(() => note.remove(), milliseconds);
}
