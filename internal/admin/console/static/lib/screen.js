// This module lets a page ask the main loop to redraw or refresh it.
/** @import { Child } from './dom.js' */

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {string} [section] its entry in the navigation
 * @property {() => Child} view
 * @property {() => Promise<unknown>} [refresh] called at once, and then about once a second
 */

/** @typedef {(params: URLSearchParams, left: AbortSignal) => Page} PageMaker */

let loop = { draw() {}, async refresh() {} };
let due = false;

/** @param {() => void} draw @param {() => Promise<void>} refresh */
export function connect(draw, refresh) {
  loop = { draw, refresh };
}

/** Draws once, after the changes that are being made now. */
export function redraw() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    loop.draw();
  });
}

/** Asks the gateway again without waiting for the next second. */
export const refreshNow = () => loop.refresh();
