// These pages are shown instead of one that is not available.
/** @import { Child } from '../lib/dom.js' */
/** @import { PageMaker } from '../lib/screen.js' */
import { h } from '../lib/dom.js';
import { href } from '../lib/route.js';
import { empty, heading } from '../parts/widgets.js';
import { about } from './overview.js';

/** @param {string} title @param {Child} content */
const notice = (title, content) => [heading(title, about()), h('section.card', null, content)];

/** @type {PageMaker} */
export const standbyPage = () => ({
  title: 'Standby',
  section: '',
  view: () => notice('Overview', empty('session', 'This member is a standby',
    'It takes no clients while another member of its group is active, or while it cannot reach their database. '
    + 'Open the active member’s console for queues, clients and links. If this one takes over, they show here by themselves.')),
});

/** @type {PageMaker} */
export const forAdminsPage = () => ({
  title: 'For admins',
  view: () => notice('For admins', empty('watch', 'A monitor reads no messages', 'Log in as a user with admin = true to watch a topic.')),
});

/** @type {PageMaker} */
export const missingPage = () => ({
  title: 'Not found',
  view: () => notice('Not found', empty('search', 'There is no such page', h('a', { href: href('') }, 'Go to the overview'))),
});
