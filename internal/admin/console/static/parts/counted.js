// This module labels the counts that began when the gateway became active, so that nobody takes them for all-time totals.
import { h } from '../lib/dom.js';
import { age, moment } from '../lib/format.js';
import { gateway } from '../lib/gateway.js';

/** @param {string} subject the counts, with their verb @param {string} [otherwise] says when they began if that was later */
export function sinceStart(subject, otherwise) {
  const { status } = gateway;
  return status?.role === 'active' && h('p.footnote', { title: moment(status.counted_since) },
    `${subject} since the start of this gateway, ${age(status.counted_since)} ago${otherwise ? `, or ${otherwise}` : ''}.`);
}
