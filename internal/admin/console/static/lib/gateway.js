// What every page knows of the gateway. Its history is kept here so that the graphs go on while another page is open.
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

/** A monitor is not: it reads no message and changes nothing. */
export const isAdmin = () => gateway.status?.admin === true;

/** The gateway's clock, which the browser's may be far from. */
export const now = () => gateway.status?.now ?? Date.now();
