// Views describe elements with h, and render changes the document to match. An element that stays is
// kept, and with it focus, selection and what was typed. Strings only ever become textContent.
import { pieces, plain } from './text.js';

/**
 * @typedef {string | number | boolean | undefined | ((event: any) => unknown)} Prop
 * @typedef {{ tag: string, props: Record<string, Prop>, children: Child[] }} View
 * @typedef {View | string | number | false | null | undefined | Children} Child
 * @typedef {{ [index: number]: Child, length: number }} Children
 * @typedef {{ node: Element | Text, view: View | string }} Drawn
 */

/**
 * @param {string} selector a tag and its classes, as in "td.number"
 * @param {Record<string, Prop> | null} [props] attributes, "on…" handlers, and a key that names it among its siblings
 * @param {Child[]} children
 * @returns {View}
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split('.');
  if (props?.class) classes.push(String(props.class));
  return { tag, props: { ...props, class: classes.join(' ') || undefined }, children };
}

/** @type {WeakMap<Element, Map<string, Drawn>>} */
const drawn = new WeakMap();
const svg = 'http://www.w3.org/2000/svg';

/** @param {Element} parent @param {Child} content */
export function render(parent, content) {
  const before = drawn.get(parent) ?? new Map();
  /** @type {Map<string, Drawn>} */
  const after = new Map();
  walk(parent, content, '', (key, view) => {
    while (after.has(key)) key += '+';
    after.set(key, { node: update(parent, before.get(key), view), view });
  });
  for (const [key, { node }] of before) {
    if (after.get(key)?.node !== node) node.remove();
  }
  let next = parent.firstChild;
  for (const { node } of after.values()) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
  drawn.set(parent, after);
}

/**
 * A child without a key is identified by its position, which an absent sibling does not shift.
 * @param {Element} parent @param {Child} child @param {string} place
 * @param {(key: string, view: View | string) => void} visit
 */
function walk(parent, child, place, visit) {
  if (Array.isArray(child)) {
    child.forEach((each, i) => walk(parent, each, `${place}.${i}`, visit));
  } else if (typeof child === 'string' || typeof child === 'number') {
    pieces(String(child), parent.closest('pre') !== null).forEach((piece, i) => {
      if (piece) visit(`${place}:${i}`, i % 2 ? h(parent.namespaceURI === svg ? 'tspan.escape' : 'span.escape', null, piece) : piece);
    });
  } else if (child && 'tag' in child) {
    visit(child.props.key === undefined ? place : `#${child.props.key}`, child);
  }
}

/** @param {Element} parent @param {Drawn | undefined} old @param {View | string} view */
function update(parent, old, view) {
  if (old?.view === view) return old.node;
  if (typeof view === 'string') {
    const node = old?.node instanceof Text ? old.node : new Text();
    node.textContent = view;
    return node;
  }
  const kept = old?.node instanceof Element && typeof old.view !== 'string' && old.view.tag === view.tag && { node: old.node, props: old.view.props };
  const node = kept ? kept.node : document.createElementNS(view.tag === 'svg' ? svg : parent.namespaceURI, view.tag);
  const props = kept ? kept.props : {};
  for (const name in { ...props, ...view.props }) {
    if (name !== 'key' && props[name] !== view.props[name]) set(node, name, view.props[name]);
  }
  if (!kept) parent.append(node); // so that its text knows whether it is in a <pre>
  render(node, view.children);
  return node;
}

/** @param {Element} node @param {string} name @param {Prop} value */
function set(node, name, value) {
  if (name.startsWith('on')) Reflect.set(node, name, value ?? null);
  else if (name === 'checked' || name === 'indeterminate' || name === 'defaultValue') Reflect.set(node, name, value);
  else if (value === undefined || (value === false && !name.startsWith('aria-'))) node.removeAttribute(name);
  else node.setAttribute(name, name === 'title' || name === 'aria-label' ? plain(String(value)) : String(value));
}
