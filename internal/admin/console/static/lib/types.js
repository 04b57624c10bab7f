// These are the types of the JSON API's responses. Times are milliseconds since 1970.

/**
 * @template T
 * @typedef {{ items: T[], next: string }} List
 */

/**
 * @typedef {{ name: string, version: string, store: string, started: number, now: number, user: string, admin: boolean, logged_in: boolean }} About
 * @typedef {{ kind: string, subject: string, text: string }} Trouble
 * @typedef {{
 *   scheme: string, host: string, port: number, tls: boolean, loopback: boolean, mounted: boolean,
 *   needs_proxy: boolean, needs_login: boolean, needs_certificate: boolean,
 * }} Listener
 * @typedef {About & {
 *   role: 'active', listeners: Listener[], connections: Record<string, number>, queues: number, sessions: number, retained: number, scheduled: number,
 *   counted_since: number, published: number, delivered: number, expired: number, dead_lettered: number,
 *   dropped: Record<string, number>, refused: Record<string, number>,
 *   backlog_messages: number, backlog_bytes: number, disk_free: number | null, troubles: Trouble[], trouble_counts: Record<string, number>,
 * }} ActiveStatus
 * @typedef {ActiveStatus | About & { role: 'standby', failover?: Failover, troubles?: Trouble[] }} Status
 *
 * @typedef {{
 *   name: string, depth: number, unacknowledged: number, bytes: number, max_bytes?: number, oldest?: number, rate?: number,
 *   enqueued: number, dequeued: number, expired: number, dropped: number, consumers: number, remote_consumers: number,
 *   collects?: string, consumer_queues?: string[], group_consumers?: number, dead_letters?: boolean, mark?: string,
 * }} Destination
 * @typedef {{
 *   id: string, destination: string, mqtt_topic?: string, timestamp: number, expires: number, priority: number, persistent: boolean, retain: boolean,
 *   headers: [string, string][], size: number, body: string, encoding: 'utf-8' | 'base64', truncated: boolean,
 *   deliveries: number, unacknowledged: boolean, dead_letter?: { origin: string, cause: string },
 * }} Message
 * @typedef {Message & { copy: string }} QueuedMessage
 * @typedef {List<QueuedMessage> & { scanned?: number, hint?: string, stopped?: boolean }} MessageList
 * @typedef {{ destination: string, new_queue: boolean, warning: string }} Preview
 * @typedef {{ count: number, left: number, discarded?: number, dropped?: number, undeliverable?: number, next?: string }} Outcome
 * @typedef {{
 *   count: number, scanned?: number, next?: string, hint?: string, ordinary?: number, undeliverable?: number, reason?: string,
 *   warnings?: (Preview & { count: number, subscription?: string })[],
 * }} Tally
 * @typedef {{ topic: string, size: number, bytes: number, timestamp: number, expires: number, copy: boolean }} Retained
 * @typedef {{
 *   id: string, destination: string, mqtt_topic?: string, due: number, period: number, repeats: number, cron?: string, size: number, user: string,
 * }} Scheduled
 *
 * @typedef {{
 *   id: string, client_id: string, protocol: string, user: string, unacknowledged: number, dropped: number,
 *   subscription_count: number, denied_subscriptions: number, subscriptions: { destination: string, selector?: string, denied?: string }[],
 * }} Subscriber
 * @typedef {Subscriber & { version: string, address: string, since: number, window_full: boolean, slow: boolean, waiting: number }} Client
 * @typedef {Subscriber & {
 *   name?: string, connected: boolean, left?: number, expires?: number, depth: number, bytes: number, mark: string, oldest?: number, rate?: number,
 * }} Session
 *
 * @typedef {{
 *   name: string, peer: string, protocol: string, leaf: boolean, prefix?: string, state: string, reason?: string, stalled?: string,
 *   dialled: boolean, duplex: boolean, sends: boolean, receives: boolean,
 *   messages_out: number, messages_in: number, backlog: number, in_doubt: number, refused: number,
 *   routes?: { direction: 'in' | 'out' | 'both', local: string, remote: string }[], include?: string[], exclude?: string[], static?: string[],
 * }} Link
 * @typedef {{ bridge: string, from: string, to: string, state: string }} Edge
 * @typedef {{ name: string, state: string, reason?: string, waiting: number, leaf: boolean, forgettable: boolean }} OtherGateway
 * @typedef {{
 *   gateway: string, returned: number, removed: number, dead_lettered: number, spreads: boolean, notes: string[],
 *   counted_at: string, caution?: string,
 *   groups: { queue: string, messages: number, dead_lettered: boolean }[],
 * }} Forgetting
 * @typedef {{ state: string, active_member?: string, active_console?: string, error?: string, text: string }} Failover
 * @typedef {{ self: string, gateways: string[], others: OtherGateway[], brokers: string[], edges: Edge[] }} Network
 * @typedef {{ kind: string, name: string, queue?: string, gets: boolean, reason: string, detail: string }} Stop
 * @typedef {{ allowed: boolean, reason: string }} Permission
 * @typedef {{ destination: string, items: Stop[], more: number, refusal?: string, access?: { publish: Permission, subscribe: Permission } }} Trace
 *
 * @typedef {{
 *   name: string, source: 'store' | 'file', roles: string[], login: 'password' | 'certificate',
 *   changed?: number, shadowed?: boolean, sessions: number,
 * }} User
 * @typedef {List<User> & { stored: number, roles: string[] }} UserList
 * @typedef {{ name: string, password?: string, created: boolean }} UserResult
 */

export {};
