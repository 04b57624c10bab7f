// This module draws what surrounds every page: the gateway's name and role, and the navigation.
/** @import { Page } from '../lib/screen.js' */
/** @import { IconName } from './icons.js' */
import { explain } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { compact, sum, timeOfDay } from '../lib/format.js';
import { gateway, logOut } from '../lib/gateway.js';
import { href } from '../lib/route.js';
import { toast } from './dialog.js';
import { icon } from './icons.js';
import { badge, button, loading, problem } from './widgets.js';

/** @param {string | undefined} current */
function navigation(current) {
  const { status } = gateway;
  /** @param {string} path @param {IconName} picture @param {string} text @param {number} [n] */
  const entry = (path, picture, text, n) => h('a', { href: href(path), 'aria-current': path === current ? 'page' : undefined },
    icon(picture), text, n ? h('span.count', { class: path ? undefined : 'alarm' }, compact(n)) : undefined);
  if (status?.role !== 'active') return entry('', 'overview', 'Overview');
  return [
    entry('', 'overview', 'Overview', sum(status.trouble_counts)),
    entry('queues', 'queue', 'Queues', status.queues),
    entry('topics', 'topic', 'Topics'),
    entry('retained', 'retained', 'Retained', status.retained),
    entry('scheduled', 'schedule', 'Scheduled', status.scheduled),
    entry('clients', 'client', 'Clients', sum(status.connections)),
    entry('sessions', 'session', 'Sessions', status.sessions),
    entry('users', 'user', 'Users'),
    entry('network', 'network', 'Network'),
    entry('trace', 'trace', 'Trace'),
    status.admin && entry('watch', 'watch', 'Watch'),
  ];
}

const leave = () => logOut().catch((error) => toast(`You are still logged in. ${explain(error)}`));

/**
 * @param {Page | undefined} page
 * @param {number} visit changes with the page, so that no field is carried over
 * @param {() => void} offerLogin
 */
export function shell(page, visit, offerLogin) {
  const { status, error } = gateway;
  const role = error ? badge('Unreachable', 'bad') : status && (status.role === 'active' ? badge('Active', 'good') : badge('Standby', 'info'));
  return [
    h('button.button.skip', { type: 'button', onclick: () => document.querySelector('main')?.focus() }, 'Skip to the page'),
    h('aside', null,
      h('div.brand', null,
        h('img', { src: 'console/logo.svg', alt: '', width: 32, height: 32 }),
        h('div', null, h('strong', null, 'Trestle'), h('span', { title: status?.name }, status?.name)),
        role),
      h('nav', { 'aria-label': 'Main' }, navigation(page?.section)),
      status && h('footer', null,
        status.user && h('p', null, h('span.name', null, status.user), badge(status.admin ? 'Admin' : 'Monitor')),
        status.logged_in ? button('Log out', leave, 'small') : !status.admin && button('Log in', offerLogin, 'small'),
        h('p', null, `Version ${status.version}`))),
    h('main', { tabindex: -1 },
      problem(error && `${error} Trying again${status ? `; this is how it was at ${timeOfDay(status.now)}` : ''}.`),
      h('div.page', { key: visit, class: error ? 'stale' : undefined }, page ? page.view() : !error && loading())),
  ];
}
