// This module shows the page that the address names, and keeps it up to date.
/** @import { Page, PageMaker } from './lib/screen.js' */
import { render } from './lib/dom.js';
import { gateway, logIn, refreshStatus } from './lib/gateway.js';
import { currentRoute } from './lib/route.js';
import { connect, redraw } from './lib/screen.js';
import { plain } from './lib/text.js';
import { watchForSilence } from './lib/watchdog.js';
import { clientsPage } from './pages/clients.js';
import { destinationPage } from './pages/destination.js';
import { queuesPage, topicsPage } from './pages/destinations.js';
import { loginPage } from './pages/login.js';
import { networkPage } from './pages/network.js';
import { forAdminsPage, missingPage, standbyPage } from './pages/notices.js';
import { overviewPage } from './pages/overview.js';
import { retainedPage } from './pages/retained.js';
import { scheduledPage } from './pages/scheduled.js';
import { sessionsPage } from './pages/sessions.js';
import { tracePage } from './pages/trace.js';
import { usersPage } from './pages/users.js';
import { watchPage } from './pages/watch.js';
import { closeQuestions } from './parts/dialog.js';
import { shell } from './parts/shell.js';

/** @type {Map<string, PageMaker>} */
const pages = new Map(Object.entries({
  '': overviewPage, queues: queuesPage, topics: topicsPage, destination: destinationPage, retained: retainedPage, scheduled: scheduledPage,
  clients: clientsPage, sessions: sessionsPage, users: usersPage, network: networkPage, trace: tracePage, watch: watchPage,
}));

const app = /** @type {HTMLElement} */ (document.getElementById('app'));
/** @type {Page | undefined} */
let page;
let visit = { serial: 0, access: '', end: new AbortController() };
/** @type {ReturnType<typeof loginPage> | undefined} is shown instead of everything else */
let login;

/** Returns the facts that decide which pages are available. */
const access = () => `${gateway.status?.role} ${gateway.status?.admin} ${gateway.status?.user} ${!gateway.refusal}`;

/** @param {typeof login} view is undefined to return to the console */
function showLogin(view) {
  login = view;
  draw();
  if (view) document.querySelector('input')?.focus();
}

/** Lets someone who needs no password, but is no admin, log in as another user. */
const offerLogin = () => showLogin(loginPage(() => showLogin(undefined)));

/** Shows the login page if the gateway wants a login, and otherwise the page that the user may now see. */
function followAccess() {
  if (!gateway.refusal) {
    login = undefined;
    open();
    return;
  }
  closeQuestions();
  visit.end.abort();
  visit.access = access();
  page = undefined;
  document.title = 'Log in · Trestle';
  showLogin(loginPage());
}

function open() {
  const { status } = gateway;
  if (!status) return;
  const { path, params } = currentRoute();
  let make = pages.get(path) ?? missingPage;
  if (status.role === 'standby') make = standbyPage;
  else if (make === watchPage && !status.admin) make = forAdminsPage;
  visit.end.abort();
  visit = { serial: visit.serial + 1, access: access(), end: new AbortController() };
  page = make(params, visit.end.signal);
  document.title = plain(`${page.title} · ${status.name} · Trestle`);
}

const focusPage = () => document.querySelector('main')?.focus({ preventScroll: true });

function draw() {
  const focused = document.activeElement;
  render(app, login ? login() : shell(page, visit.serial, offerLogin));
  if (!(focused instanceof HTMLElement) || focused === document.activeElement) return;
  if (focused.isConnected) focused.focus({ preventScroll: true });
  else focusPage();
}

async function refresh() {
  await refreshStatus();
  if (access() !== visit.access) followAccess();
  redraw();
  if (!gateway.error) await page?.refresh?.();
}

/** Refreshes once a second, and less often if the gateway is slow or the tab is hidden. */
async function poll() {
  const started = performance.now();
  try {
    await refresh();
  } finally {
    const took = performance.now() - started;
    setTimeout(poll, document.hidden ? 5000 : Math.min(Math.max(1000 - took, 3 * took), 5000));
  }
}

addEventListener('hashchange', () => {
  open();
  draw();
  scrollTo(0, 0);
  focusPage();
  page?.refresh?.();
});

addEventListener('keydown', (event) => {
  const search = document.querySelector('main input[type=search]');
  const typing = event.target instanceof Element && event.target.closest('input, textarea, dialog');
  if (event.key === '/' && !event.ctrlKey && !event.metaKey && !typing && search instanceof HTMLElement) {
    event.preventDefault();
    search.focus();
  }
});

/** Uses the login of an address such as http://user:password@host/, as a wall display may have. */
async function logInFromAddress() {
  const { username, password } = new URL(document.baseURI);
  if (password) await logIn(decodeURIComponent(username), decodeURIComponent(password));
}

connect(draw, refresh);
watchForSilence();
// If that login fails, the login page asks for another.
logInFromAddress().then(poll, poll);
