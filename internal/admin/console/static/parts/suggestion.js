// This module suggests a command for an empty page, with a listener that this gateway really has.
/** @import { Listener } from '../lib/types.js' */
import { h } from '../lib/dom.js';
import { gateway } from '../lib/gateway.js';
import { code } from './widgets.js';

const pageIsLocal = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(location.hostname);

/** Whether `trestle pub` and `trestle sub` can connect to a listener. @param {Listener} listener */
const isUsable = (listener) => /^(stomp|mqtt|ws)/.test(listener.scheme) && !listener.needs_proxy;

/** @param {Listener} listener */
const isOutOfReach = (listener) => listener.loopback && !pageIsLocal;

/** Orders listeners by what stands in a newcomer's way, the worst first. @param {Listener} a @param {Listener} b */
function byEase(a, b) {
  /** @param {Listener} l */
  const obstacles = (l) => [isOutOfReach(l), l.mounted, l.needs_certificate, l.tls, l.scheme.startsWith('ws')].map(Number).join('');
  return obstacles(a).localeCompare(obstacles(b));
}

/** @param {Listener} listener */
function urlOf({ scheme, host, port }) {
  const name = host.includes(':') ? `[${host}]` : host || location.hostname;
  const url = `${scheme}://${name}:${port}`;
  return name.startsWith('[') ? `"${url}"` : url; // A shell may take brackets for a pattern.
}

/** @param {Listener} listener */
const conditions = (listener) => [
  isOutOfReach(listener) && 'Run it on the gateway’s own machine.',
  listener.needs_login && 'To log in, set TRESTLE_USER and TRESTLE_PASSWORD, or TRESTLE_TOKEN.',
  listener.needs_certificate && 'Add --cert and --key for your client certificate.',
  listener.tls && 'Add --ca if your system does not trust the gateway’s certificate.',
].filter(Boolean).join(' ');

/**
 * Returns a command to try and what it needs, or nothing if no listener would take it.
 * @param {'pub' | 'sub'} command @param {string} operands
 */
export function suggestion(command, operands) {
  const { status } = gateway;
  const [listener] = status?.role === 'active' ? status.listeners.filter(isUsable).sort(byEase) : [];
  if (!listener) return undefined;
  const needs = conditions(listener);
  return [h('p', null, 'Try this in a terminal:'), code(`trestle ${command} ${urlOf(listener)} ${operands}`), needs && h('p', null, needs)];
}
