// This module shows a message's body as text, as JSON and as hex.
/** @import { Child } from './dom.js' */
/** @import { Message } from './types.js' */
import { h } from './dom.js';

/** @param {Message} message */
export function bytesOf({ body, encoding }) {
  return encoding === 'base64' ? Uint8Array.from(atob(body), (c) => c.charCodeAt(0)) : new TextEncoder().encode(body);
}

/** @param {Message} message */
export const asText = (message) => (message.encoding === 'base64' ? new TextDecoder().decode(bytesOf(message)) : message.body);

/** @param {Message} message */
export function isJSON(message) {
  try {
    JSON.parse(message.body);
    return message.encoding === 'utf-8';
  } catch {
    return false;
  }
}

const deepestIndent = 24;

/**
 * Indents the tokens as they stand, since parsing would round long numbers and drop repeated keys.
 * @param {Message} message one that isJSON
 * @returns {Child}
 */
export function asJSON({ body }) {
  const tokens = body.match(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g) ?? [];
  let depth = 0;
  const newLine = () => `\n${'  '.repeat(Math.min(depth, deepestIndent))}`;
  return tokens.map((token, i) => {
    if (token === '{' || token === '[') depth++;
    if (token === '}' || token === ']') depth--;
    if ('{[,'.includes(token)) return token + newLine();
    if ('}]'.includes(token)) return newLine() + token;
    if (token === ':') return ': ';
    return h('span', { class: tokens[i + 1] === ':' ? 'json-key' : token[0] === '"' ? 'json-string' : 'json-value' }, token);
  });
}

/** @param {Message} message */
export function asHex(message) {
  const bytes = bytesOf(message);
  const lines = [];
  for (let offset = 0; offset < bytes.length; offset += 16) {
    const row = [...bytes.subarray(offset, offset + 16)];
    const hex = row.map((byte, i) => (i === 8 ? ' ' : '') + byte.toString(16).padStart(2, '0')).join(' ');
    const letters = row.map((byte) => (byte >= 0x20 && byte < 0x7f ? String.fromCharCode(byte) : '.')).join('');
    lines.push(`${offset.toString(16).padStart(8, '0')}  ${hex.padEnd(48)}  ${letters}`);
  }
  return lines.join('\n');
}
