// This module holds the status that all pages share. The history is kept here so that the graphs continue while another page is open.
/** @import { ActiveStatus, Status } from './types.js' */
import { explain, get } from './api.js';
import { History } from './series.js';

export const gateway = {
  /** @type {Status | undefined} */
  status: undefined,
  error: '',
  /** @type {History<ActiveStatus>} */
  history: new History(),
};

export async function refreshStatus() {
  try {
    /** @type {Status} */
    const status = await get('status', {}, AbortSignal.timeout(10_000));
    if (status.started !== gateway.status?.started || status.role !== gateway.status.role) gateway.history = new History();
    if (status.role === 'active') gateway.history.add(status, status.now);
    gateway.status = status;
    gateway.error = '';
  } catch (error) {
    gateway.error = explain(error);
  }
}

/** Whether the user is an admin. A monitor may not read messages or make changes. */
export const isAdmin = () => gateway.status?.admin === true;

/** Returns the time on the gateway's clock, which may differ from the browser's. */
export const now = () => gateway.status?.now ?? Date.now();
