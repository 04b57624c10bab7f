// This module formats numbers and times for people to read.
import { now } from './gateway.js';

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' });
const calendar = new Intl.DateTimeFormat('en-GB', { dateStyle: 'medium', timeStyle: 'long' });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const compact = (n) => short.format(n);

/** @param {number} n @param {string} noun */
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

/** @param {number} n */
export const rate = (n) => `${n > 0 && n < 9.95 ? n.toFixed(1) : count(n)}/s`;

/** @param {number} n */
export function bytes(n) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
  let unit = 0;
  for (; n >= 1024 && unit < units.length - 1; unit++) n /= 1024;
  return `${Number(n.toFixed(n < 100 ? 1 : 0))} ${units[unit]}`;
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(seconds / unit));
  if (days) return hours % 24 ? `${days} d ${hours % 24} h` : `${days} d`;
  if (hours) return minutes % 60 ? `${hours} h ${minutes % 60} min` : `${hours} h`;
  return minutes ? `${minutes} min` : `${seconds} s`;
}

/** @param {number} time */
export const age = (time) => duration(now() - time);

/** @param {number | undefined} time */
export const expiry = (time) => (time ? `in ${duration(time - now())}` : 'never');

// A sender chooses these numbers, and may choose one that is not a valid date.
/** @param {Intl.DateTimeFormat} style @returns {(time: number) => string} */
const dated = (style) => (time) => (Number.isNaN(new Date(time).getTime()) ? String(time) : style.format(time));

export const timeOfDay = dated(clock);
export const moment = dated(calendar);

/** A word of the API, such as "dead_letters", as a label. @param {string} word */
export const label = (word) => word.charAt(0).toUpperCase() + word.slice(1).replaceAll('_', ' ');

/**
 * Adds up a figure that the gateway gives by kind, such as its connections by protocol.
 * @param {Record<string, number>} byKind
 */
export function sum(byKind) {
  return Object.values(byKind).reduce((total, figure) => total + figure, 0);
}

/**
 * Spells a protocol as people write it.
 * @param {string} protocol
 */
export const protocolName = (protocol) => (protocol === 'openwire' ? 'OpenWire' : protocol.toUpperCase());
