// This module holds the status that all pages share. The history is kept here so that the graphs continue while another page is open.
/** @import { ActiveStatus, Status } from './types.js' */
import { LoginError, explain, get, post } from './api.js';
import { refreshNow } from './screen.js';
import { History } from './series.js';

export const gateway = {
  /** @type {Status | undefined} */
  status: undefined,
  error: '',
  /** @type {{ reason: string } | undefined} is set while the gateway wants a login; the reason is empty if none was given */
  refusal: undefined,
  /** @type {History<ActiveStatus>} */
  history: new History(),
};

// This counts logins and logouts, so that an answer from before one is not taken for the present.
let loginChanges = 0;

export async function refreshStatus() {
  const askedAt = loginChanges;
  try {
    /** @type {Status} */
    const status = await get('status', {}, AbortSignal.timeout(10_000));
    if (askedAt !== loginChanges) return;
    if (status.started !== gateway.status?.started || status.role !== gateway.status.role) gateway.history = new History();
    if (status.role === 'active') gateway.history.add(status, status.now);
    gateway.status = status;
    gateway.error = '';
    gateway.refusal = undefined;
  } catch (error) {
    if (askedAt !== loginChanges) return;
    if (error instanceof LoginError) noteRefusal(error);
    else gateway.error = explain(error);
  }
}

/** Forgets what the earlier user was shown. @param {LoginError} error */
function noteRefusal(error) {
  gateway.status = undefined;
  gateway.error = '';
  gateway.refusal = { reason: error.hadLogin ? explain(error) : '' };
}

/** @param {'login' | 'logout'} route @param {object} body */
async function changeLogin(route, body) {
  await post(route, body);
  loginChanges++;
  await refreshNow();
}

/** @param {string} user @param {string} password may be a token */
export const logIn = (user, password) => changeLogin('login', { user, password });

export const logOut = () => changeLogin('logout', {});

/** Whether the user is an admin. A monitor may not read messages or make changes. */
export const isAdmin = () => gateway.status?.admin === true;

/** Returns the time on the gateway's clock, which may differ from the browser's. */
export const now = () => gateway.status?.now ?? Date.now();
