// Where each kind of object is shown.

import { link } from "./parts.js";
import { address } from "./place.js";
import { nameOf } from "./words.js";

const UUID = /([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/;

/** Searching for a whole ID shows its object, whatever the kind, or the ports of that server. */
export function searchFor(text) {
  return address("search", { search: text });
}

export function objectLink(item) {
  return link(searchFor(item.id), nameOf(item));
}

export function portLink(port) {
  return link(`#/ports/${port.id}`, nameOf(port));
}

export function portsLink(filters, ...content) {
  return link(address("ports", filters), content);
}

export function topologyLink(item) {
  return link(address("topology", { search: item.id }), nameOf(item));
}

export function hostLink(name) {
  return link(address("hosts", { search: name }), name);
}

export function projectLink(id, projectName) {
  return id && link(searchFor(id), projectName(id));
}

export function isUuid(text) {
  return text.match(UUID)?.[0] === text;
}

/** The text, with each ID in it as a link. `linkTo` may know a better one. */
export function withLinks(text, linkTo = () => null) {
  const linked = (id) => linkTo(id) || link(searchFor(id), id);
  return (text ?? "").split(UUID).map((piece, n) => (n % 2 ? linked(piece) : piece));
}

export function commaList(items) {
  return items.map((item, n) => [n > 0 && ", ", item]);
}
