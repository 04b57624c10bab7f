// This module escapes the characters that are invisible, or that would reorder their neighbours.
// The two joiners are left alone, since emoji and several scripts are spelt with them.

const hidden = /((?:(?![\u200c\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])+)/u;
const hiddenInBlock = /((?:(?![\t\n\u200c\u200d]|\r\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])+)/u;

/** @param {string} character */
function escaped(character) {
  const code = character.codePointAt(0) ?? 0;
  const hex = code.toString(16);
  if (code > 0xffff) return `\\u{${hex}}`;
  if (code > 0xff) return `\\u${hex.padStart(4, '0')}`;
  return { '\n': '\\n', '\r': '\\r', '\t': '\\t' }[character] ?? `\\x${hex.padStart(2, '0')}`;
}

/**
 * Splits text so that every second piece is the escapes of hidden characters.
 * @param {string} text
 * @param {boolean} block whether tabs and line ends stay as they are
 */
export function pieces(text, block) {
  return text.split(block ? hiddenInBlock : hidden).map((piece, i) => (i % 2 ? Array.from(piece, escaped).join('') : piece));
}

/** Escapes text for a place that cannot contain elements, such as a title. @param {string} text */
export const plain = (text) => pieces(text, false).join('');

/** @param {string} text @param {number} most */
export const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1).replace(/[\ud800-\udbff]$/, '')}…` : text);
