/** @import { PageMaker } from '../lib/screen.js' */
/** @import { User, UserList, UserResult } from '../lib/types.js' */
/** @import { Values } from '../parts/form.js' */
import { get, post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { counted, moment } from '../lib/format.js';
import { isAdmin } from '../lib/gateway.js';
import { Resource } from '../lib/resource.js';
import { href } from '../lib/route.js';
import { redraw } from '../lib/screen.js';
import { shorten } from '../lib/text.js';
import { ask, modal } from '../parts/dialog.js';
import { checkbox, field } from '../parts/form.js';
import { Listing } from '../parts/listing.js';
import { table } from '../parts/table.js';
import { badge, button, code, empty, figure, heading, quiet } from '../parts/widgets.js';

/** @param {string[]} roles all that exist @param {string[]} ticked */
const roleBoxes = (roles, ticked) => (roles.length
  ? h('div.field', { role: 'group', 'aria-label': 'Roles' }, h('span', null, 'Roles'),
    h('div.checks', null, roles.map((role, i) => checkbox(role, `role${i}`, ticked.includes(role)))))
  : h('p.quiet', null, 'The configuration has no roles, so a stored user may do nothing yet.'));

/** @param {string[]} roles @param {Values} value */
const tickedRoles = (roles, value) => roles.filter((_, i) => value(`role${i}`));

/** @param {string} hint */
const passwordField = (hint) => field('Password', { name: 'password', type: 'password', autocomplete: 'new-password' }, hint);

/** @param {string} text */
const csvCell = (text) => (/[",]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

/**
 * Shows generated passwords.
 * @param {UserResult[]} results those that have one
 * @returns {Promise<boolean>} whether the operator is done with them, and has not merely closed the dialog
 */
async function showPasswords(results) {
  const text = `name,password\n${results.map(({ name, password }) => `${csvCell(name)},${password}\n`).join('')}`;
  const file = URL.createObjectURL(new Blob([text], { type: 'text/csv' }));
  let isDone = false;
  function finish() {
    isDone = true;
    dialog.close();
  }
  const dialog = modal(`Save ${counted(results.length, 'password')}`, (title) => h('div.dialog', null,
    title,
    h('p', null, 'The gateway keeps only hashes, so it cannot show a password again.'),
    field('Names and passwords', { name: 'passwords', rows: Math.min(results.length + 3, 10), readonly: true, value: text }),
    h('div.actions', null, h('a.button', { href: file, download: 'passwords.csv' }, 'Download as CSV'), button('Done', finish, 'primary'))));
  await dialog.closed;
  URL.revokeObjectURL(file);
  return isDone;
}

/**
 * Asks for a change of users, and returns those for whom it has generated a password.
 * @param {Omit<Parameters<typeof ask>[0], 'run'>} question
 * @param {string} did @param {(value: Values) => object} request
 */
async function put(question, did, request) {
  /** @type {Promise<{ items: UserResult[] }> | undefined} */
  let answer;
  await ask({
    ...question,
    async run(value) {
      answer = post('users', request(value));
      const { items } = await answer;
      return `${did} ${items.length === 1 ? shorten(items[0].name, 200) : counted(items.length, 'user')}.`;
    },
  });
  // The dialog may have been closed before the answer has come. A failure has been reported already.
  const outcome = await answer?.catch(() => undefined);
  return outcome?.items.filter(({ password }) => password) ?? [];
}

/** @param {string[]} roles */
const add = (roles) => put({
  title: 'Add users',
  verb: 'Add',
  content: [
    field('Names', { name: 'names', rows: 4, required: true, placeholder: 'pump-7' }, 'Write one name on each line.'),
    roleBoxes(roles, []),
    passwordField('Leave this empty to generate a password for each user.'),
    checkbox('Log in with a client certificate instead', 'certificate', false),
  ],
}, 'Added', (value) => {
  const names = value('names').split('\n').map((line) => line.trim()).filter(Boolean);
  const shared = { roles: tickedRoles(roles, value), password: value('password'), certificate: !!value('certificate') };
  return { only_new: true, items: names.map((name) => ({ name, ...shared })) };
});

/** @param {User} user @param {string[]} roles */
const changeRoles = (user, roles) => put({
  title: 'Change roles',
  verb: 'Save',
  content: [h('p', null, 'The change applies at once to the connections of ', code(user.name), '.'), roleBoxes(roles, user.roles)],
}, 'Changed the roles of', (value) => ({ items: [{ name: user.name, keep_password: true, roles: tickedRoles(roles, value) }] }));

/** @param {User} user */
const changePassword = (user) => put({
  title: 'Set a new password',
  verb: 'Set',
  content: [
    h('p', null, code(user.name), ' needs the new password at its next login. Its connections stay open.'),
    passwordField('Leave this empty to generate one.'),
  ],
}, 'Changed the password of', (value) => ({ only_existing: true, items: [{ name: user.name, password: value('password') }] }));

/** @param {User} user */
const remove = (user) => ask({
  title: 'Delete the user?',
  verb: 'Delete',
  destroys: true,
  content: [
    h('p', null, 'This deletes ', code(user.name), ' and closes its connections.'),
    user.sessions > 0 && !user.shadowed && checkbox(`Also delete its ${counted(user.sessions, 'session')}, with any waiting messages`, 'sessions', false),
  ],
  async run(value) {
    const done = await post('users/delete', { name: user.name, delete_sessions: !!value('sessions') });
    const deleted = done.sessions_deleted ? ` and ${counted(done.sessions_deleted, 'session')}` : '';
    const kept = done.sessions_left ? ` Kept ${counted(done.sessions_left, 'session')}.` : '';
    return `Deleted ${shorten(user.name, 200)}${deleted}.${kept}`;
  },
});

/** @param {User} user */
const login = (user) => (user.shadowed ? badge('Replaced by the configuration', 'warn') : user.login === 'password' ? 'Password' : 'Certificate');

/** @type {PageMaker} */
export function usersPage(params, left) {
  const stored = params.get('source') !== 'file';
  /** @type {Listing<User>} */
  const listing = new Listing('users', { source: stored ? 'store' : 'file' }, params, left);
  /** @type {Resource<UserList>} */
  const totals = new Resource((signal) => get('users', { limit: 1 }, signal), left);
  /** @type {UserResult[]} are kept while the page is open, so that a stray Escape does not lose the only copy */
  let unsaved = [];

  /** @param {UserResult[]} generated */
  async function offer(generated) {
    if (!generated.length) return;
    const names = new Set(generated.map(({ name }) => name));
    unsaved = unsaved.filter(({ name }) => !names.has(name));
    const isDone = await showPasswords(generated);
    if (!isDone) unsaved = [...unsaved, ...generated];
    redraw();
  }

  const reminder = () => unsaved.length > 0 && h('div.card.toolbar', null,
    `Leaving this page discards ${counted(unsaved.length, 'generated password')}.`, button('Show again', () => offer(unsaved)));

  /** @param {User} user @param {string[]} roles */
  const controls = (user, roles) => h('div.actions', null,
    !user.shadowed && [button('Roles', () => changeRoles(user, roles), 'small'), button('Password', () => changePassword(user).then(offer), 'small')],
    button('Delete', () => remove(user), 'small danger'));

  /** @param {User[]} users */
  const list = (users) => table([
    { title: 'User', kind: 'main', cell: (u) => h('span.name', null, shorten(u.name, 200)) },
    { title: 'Roles', cell: (u) => u.roles.join(', ') || quiet('none') },
    { title: 'Login', cell: login },
    { title: 'Sessions', kind: 'number', cell: (u) => figure(u.sessions) },
    stored && { title: 'Changed', cell: (u) => moment(u.changed ?? 0) },
    stored && isAdmin() && { title: 'Actions', kind: 'controls', cell: (u) => totals.value && controls(u, totals.value.roles) },
  ], users, (u) => u.name);

  const about = () => (stored
    ? [`The store has ${totals.value ? counted(totals.value.stored, 'user') : 'these users'}. `, h('a', { href: href('users', { source: 'file' }) }, 'Show those of the configuration')]
    : ['Change these users in the configuration file. ', h('a', { href: href('users') }, 'Show the stored users')]);

  return {
    title: 'Users',
    section: 'users',
    refresh: () => Promise.all([listing.refresh(), totals.refresh()]),
    view() {
      const roles = totals.value?.roles;
      return [
        heading('Users', about(), stored && isAdmin() && roles && button('Add users', () => add(roles).then(offer), 'primary')),
        reminder(),
        listing.view('Search by name', list, () => empty('user', 'No users',
          stored ? ['An admin can add users here, or from a file with ', code('trestle users import'), '.'] : 'The configuration lists none.')),
      ];
    },
  };
}
