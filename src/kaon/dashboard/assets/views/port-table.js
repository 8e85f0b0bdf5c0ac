// Ports as rows, for the list of ports and for a search.

import { seesBindings } from "../api.js";
import { commaList, objectLink, portLink, searchFor } from "../links.js";
import { badge, lines, link, quiet, searched, table } from "../parts.js";
import { address } from "../place.js";
import { nameOf, number } from "../words.js";

const MOST = 3;

// The server's `state` of a port. Those that follow from its other fields come before it.
export const STATES = {
  active: ["good", "Active"],
  down: ["idle", "Down"],
  unknown: ["warn", "Unknown"],
  reserved: ["idle", "Reserved"],
};

export function stateBadge(port) {
  if (port["binding:vif_type"] === "binding_failed") return badge("bad", "Binding failed");
  if (!port.admin_state_up) return badge("warn", "Disabled");
  return badge(...STATES[port.state]);
}

/** `narrowed` gives the address of the ports that share a value. */
export function portTable(found, narrowed = (filter) => address("ports", filter)) {
  const named = (known, id) => known[id] ?? { id };
  const facet = (port, field, text = port[field]) =>
    port[field] ? link(narrowed({ [field]: port[field] }), text) : quiet("None");
  const groups = (port) =>
    (port.security_groups ?? []).map((id) => objectLink(named(found.security_groups, id)));
  return table(found.ports, (port) => port.id, {
    Port: portLink,
    Status: stateBadge,
    Addresses: (port) => some(addresses(port), lines),
    Network: (port) => facet(port, "network_id", nameOf(named(found.networks, port.network_id))),
    Host: seesBindings() && ((port) => facet(port, "binding:host_id")),
    Groups: (port) => some(groups(port), commaList),
    Owner: (port) => facet(port, "device_owner"),
  });
}

/** The one that was searched for comes first. */
function addresses(port) {
  const all = [
    ...port.fixed_ips.map((ip) => [ip.ip_address]),
    ...port.floating_ips.map((text) => [text, "floating"]),
    ...(port.allowed_address_pairs ?? []).map((pair) => [pair.ip_address, "paired"]),
  ];
  const sought = searched(all, ([text]) => [text]);
  return [...new Set([...sought, ...all])].map(([text, kind]) =>
    kind ? [link(searchFor(text), text), " ", quiet(kind)] : text,
  );
}

function some(items, join) {
  if (!items.length) return quiet("None");
  const more = items.length > MOST ? [quiet(`${number(items.length - MOST)} more`)] : [];
  return join([...items.slice(0, MOST), ...more]);
}
