// Where the user is. It is all in the address, so that a view can be bookmarked and gone back to.

/** `#/ports/ID?search=x` is `{name: "ports", id: "ID", query: {search: "x"}, hash}`. */
export function here() {
  const { hash } = location;
  const [, name, id, search] = hash.match(/^(?:#\/?)?([^/?]*)\/?([^?]*)\??(.*)/);
  const query = Object.fromEntries(new URLSearchParams(search));
  return { name: name || "topology", id, query, hash };
}

export function address(name, query = {}) {
  const pairs = Object.entries(query).filter(([, value]) => value !== undefined);
  return `#/${name}${pairs.length ? `?${new URLSearchParams(pairs)}` : ""}`;
}

/** This view on its first page, with some of its query changed. Undefined removes a value. */
export function amended(changes) {
  const { name, id, query } = here();
  return address(id ? `${name}/${id}` : name, { ...query, page: undefined, ...changes });
}

/** The address names a page that the list does not have, or has no longer. */
export class PastTheEnd extends Error {
  constructor(lastPage) {
    super(`The list ends at page ${lastPage}.`);
    this.lastPage = lastPage;
  }
}

export function pageNumber() {
  return Math.max(Number.parseInt(here().query.page, 10) || 1, 1);
}
