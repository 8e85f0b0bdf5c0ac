// Asks Kaon's APIs with the user's own token, which is kept only for as long as the tab.

const PATIENCE_MS = 30_000;
const KEY = "kaon.session";

/** `status` is 0 if there was no answer. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** `{method, token, label, projectName, caller}` once the user has signed in. */
export let session = JSON.parse(sessionStorage.getItem(KEY));

const remembered = new Map();

export function keepSession(next) {
  session = next;
  remembered.clear();
  sessionStorage.setItem(KEY, JSON.stringify(next));
}

export async function askWhoCalls() {
  return (await recent(0, "/v2.0/kaon/caller")).caller;
}

export function keepCaller(caller) {
  if (JSON.stringify(caller) !== JSON.stringify(session.caller)) {
    keepSession({ ...session, caller });
  }
}

export function isAdmin() {
  return session.caller.is_admin;
}

/** Whether the API shows this user where ports are bound. */
export function seesBindings() {
  return isAdmin() || session.caller.is_service;
}

export async function send(method, path, options = {}) {
  const { token = session?.token, body, headers, patienceMs = PATIENCE_MS } = options;
  let response, text;
  try {
    response = await fetch(path, {
      method,
      headers: {
        ...(token && { "X-Auth-Token": token }),
        ...(body && { "Content-Type": "application/json" }),
        ...headers,
      },
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.timeout(patienceMs),
    });
    text = await response.text();
  } catch {
    remembered.clear(); // the server may come back with other answers
    throw new ApiError(0, "Kaon does not answer.");
  }
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const content = isJson ? JSON.parse(text) : {};
  if (response.ok) return { content, headers: response.headers };
  const message = (content.NeutronError ?? content.error)?.message;
  throw new ApiError(response.status, message ?? `The server answered ${response.status}.`);
}

/** A value of `query` that is a list is given once for each item. */
export async function get(path, query = {}, options = {}) {
  const pairs = Object.entries(query).flatMap(([name, v]) => [v].flat().map((one) => [name, one]));
  const search = pairs.length ? `?${new URLSearchParams(pairs)}` : "";
  return (await send("GET", path + search, options)).content;
}

/**
 * Like `get`, for what is costly or seldom changes: an answer serves for `seconds`.
 * A question that is still on its way is not asked again.
 */
export function recent(seconds, path, query = {}) {
  const key = JSON.stringify([path, query]);
  for (const [old, { until }] of remembered) if (until <= performance.now()) remembered.delete(old);
  if (!remembered.has(key)) {
    const entry = { asking: get(path, query), until: Infinity };
    remembered.set(key, entry);
    entry.asking.then(
      () => (entry.until = performance.now() + seconds * 1000),
      () => (entry.until = 0),
    );
  }
  return remembered.get(key).asking;
}

/** Null if the object is gone, or is not the user's to see. */
export async function optional(asking) {
  try {
    return await asking;
  } catch (error) {
    if ([403, 404].includes(error.status)) return null;
    throw error;
  }
}

/** The names of projects by their IDs. An outside Keystone's cannot be had. */
export async function knownProjects() {
  const { caller, projectName, method } = session;
  const names = new Map(projectName ? [[caller.project_id, projectName]] : []);
  if (isAdmin() && method !== "token") {
    const answer = await optional(recent(30, "/identity/v3/projects"));
    for (const project of answer?.projects ?? []) names.set(project.id, project.name);
  }
  return names;
}

/** Gives a function from a project's ID to its name, or to the ID where the name is not known. */
export async function projectNames() {
  const names = await knownProjects();
  return (id) => names.get(id) ?? id;
}
