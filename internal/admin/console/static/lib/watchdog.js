// A frozen gateway accepts requests and never answers them. This module keeps its last status from passing for the present.
import { gateway, refreshStatus } from './gateway.js';
import { redraw } from './screen.js';

/** A status is asked for again once it is this old, in milliseconds, even if the page is still waiting for something else. */
const oldAge = 2000;
/** The gateway counts as unreachable if that request then takes this long. */
const patience = 3000;

export function watchForSilence() {
  let { status } = gateway;
  let since = performance.now();

  function giveUp() {
    if (gateway.status !== status || gateway.error) return;
    gateway.error = 'The gateway does not answer.';
    redraw();
  }

  async function check() {
    if (gateway.status !== status) {
      status = gateway.status;
      since = performance.now();
    } else if (status && !gateway.error && !document.hidden && performance.now() - since > oldAge) {
      const overdue = setTimeout(giveUp, patience);
      await refreshStatus();
      clearTimeout(overdue);
      redraw();
    }
    setTimeout(check, 250);
  }

  check();
}
