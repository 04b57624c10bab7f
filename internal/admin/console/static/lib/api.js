// This module makes the requests to the JSON API.

/** @typedef {Record<string, string | number | boolean | string[] | undefined>} Query */

/** Builds a query string, without the parameters that are empty. @param {Query} query */
export function queryString(query) {
  const params = new URLSearchParams();
  for (const [key, values] of Object.entries(query)) {
    for (const value of [values].flat()) {
      if (value !== undefined && value !== '') params.append(key, String(value));
    }
  }
  const text = params.toString().replaceAll('%2F', '/');
  return text && `?${text}`;
}

/** A LoginError says that the gateway has answered, and wants a login. */
export class LoginError extends Error {
  /** @param {string} reason @param {boolean} hadLogin whether the request had one, which was refused */
  constructor(reason, hadLogin) {
    super(reason);
    this.hadLogin = hadLogin;
  }
}

/** A NotFoundError says that what was asked for does not exist. */
export class NotFoundError extends Error {}

/** A PartialError has stopped a move or a purge after some of its work. */
export class PartialError extends Error {
  /** @param {{ cause: string, count: number, discarded: number, dropped: number }} done */
  constructor(done) {
    super(done.cause);
    this.done = done;
  }
}

/** @param {string} route @param {RequestInit} init */
async function request(route, init) {
  // A relative address would inherit the login of a page opened as http://user:password@host/, which fetch refuses.
  const root = location.origin + location.pathname.replace(/[^/]*$/, '');
  // This header keeps the gateway from asking for Basic, which would open the browser's own dialog.
  const headers = { ...init.headers, 'X-Requested-With': 'fetch' };
  const response = await fetch(`${root}api/v1/${route}`, { ...init, headers }).catch(() => {
    throw new Error('the gateway does not answer');
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  const reason = answer.error ?? `the answer was ${response.status} ${response.statusText}`;
  if (answer.count > 0) throw new PartialError(answer);
  if (response.status === 404) throw new NotFoundError(reason);
  if (response.status !== 401) throw new Error(reason);
  throw new LoginError(reason, response.headers.get('WWW-Authenticate')?.includes('error=') ?? false);
}

/** @param {string} route @param {Query} [query] @param {AbortSignal} [signal] @returns {Promise<any>} */
export async function get(route, query = {}, signal) {
  return (await request(route + queryString(query), { signal })).json();
}

/** @param {string} route @param {object} body @returns {Promise<any>} */
export async function post(route, body) {
  return (await request(route, { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) })).json();
}

/**
 * Reads a stream of JSON lines to its end, and passes them on in the batches in which they arrive.
 * @param {string} route @param {Query} query @param {AbortSignal} signal @param {(lines: any[]) => void} take
 */
export async function follow(route, query, signal, take) {
  const reader = (await request(route + queryString(query), { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ''; reader;) {
    const { done, value } = await reader.read();
    if (done) return;
    const lines = (rest + value).split('\n');
    rest = lines.pop() ?? '';
    take(lines.map((line) => JSON.parse(line)));
  }
}

/** Formats an error as a sentence. @param {unknown} error */
export function explain(error) {
  const text = error instanceof Error ? error.message : String(error);
  return `${text.charAt(0).toUpperCase()}${text.slice(1).replace(/\.$/, '')}.`;
}
