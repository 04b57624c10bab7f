// These pages are shown instead of one that is not available.
/** @import { Child } from '../lib/dom.js' */
/** @import { PageMaker } from '../lib/screen.js' */
import { h } from '../lib/dom.js';
import { counted } from '../lib/format.js';
import { gateway } from '../lib/gateway.js';
import { href } from '../lib/route.js';
import { icon } from '../parts/icons.js';
import { empty, heading } from '../parts/widgets.js';
import { about, troubleLine } from './overview.js';

/** @param {string} title @param {Child} content */
const notice = (title, content) => [heading(title, about()), h('section.card', null, content)];

/** @type {Record<string, string>} */
const standbyTitles = { none_active: 'No member is active', database_unreachable: 'The database is out of reach', taking_over: 'This member is taking over' };

function standby() {
  const { status } = gateway;
  if (status?.role !== 'standby') return undefined;
  const { failover, troubles = [] } = status;
  const advice = failover?.state === 'standing_by' ? ' Its console has the queues, clients and links.' : '';
  return [
    heading('Overview', about()),
    troubles.length > 0 && h('section.card.troubles', null,
      h('header', null, h('h2', null, icon('warning'), `${counted(troubles.length, 'thing')} to look at`)),
      h('ul', null, troubles.map(troubleLine))),
    h('section.card', null, empty('session', standbyTitles[failover?.state ?? ''] ?? 'This member is a standby', `${failover?.text ?? ''}${advice}`,
      failover?.active_console && h('p', null, h('a', { href: failover.active_console, rel: 'noreferrer' }, `Open its console at ${failover.active_console}`)),
      h('p', null, 'A standby takes no clients. If this one takes over, its pages show here by themselves.'))),
  ];
}

/** @type {PageMaker} */
export const standbyPage = () => ({ title: 'Standby', section: '', view: standby });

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
