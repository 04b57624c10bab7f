// This page takes the place of the whole console while the gateway wants a login. It leaves the address alone, so the same view returns.
/** @import { Values } from '../parts/form.js' */
import { explain } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { gateway, logIn } from '../lib/gateway.js';
import { redraw } from '../lib/screen.js';
import { field, form } from '../parts/form.js';
import { button, problem } from '../parts/widgets.js';

/** @param {() => void} [goBack] is given if the console also works without this login */
export function loginPage(goBack) {
  let error = '';
  let busy = false;

  /** @param {Values} value */
  async function submit(value) {
    if (busy) return;
    busy = true;
    error = '';
    redraw();
    error = await logIn(value('user').trim(), value('password')).then(() => '', explain);
    busy = false;
    redraw();
  }

  return () => h('main.login', { key: 'login', tabindex: -1 }, form('card', submit,
    h('img', { src: 'console/logo.svg', alt: '', width: 40, height: 40 }),
    h('h1', null, 'Log in to Trestle'),
    problem(error || gateway.error || gateway.refusal?.reason || ''),
    field('User name', { name: 'user', autocomplete: 'username' }),
    field('Password or token', { name: 'password', type: 'password', required: true, autocomplete: 'current-password' }),
    h('button.button.primary', { type: 'submit', 'aria-disabled': busy }, 'Log in'),
    goBack && button('Cancel', goBack)));
}
