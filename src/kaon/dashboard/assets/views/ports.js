// Ports, searched, grouped and paged by the server.

import { get, optional, projectNames, recent, seesBindings } from "../api.js";
import { h } from "../dom.js";
import * as parts from "../parts.js";
import { amended, pageNumber } from "../place.js";
import { counted, few, nameOf, number } from "../words.js";

const { badge, link, quiet, table } = parts;

// What ports can be grouped and filtered by.
const FACETS = {
  network_id: "Network",
  project_id: "Project",
  device_owner: "Owner",
  "binding:host_id": "Host",
  "binding:vif_type": "Binding",
};

export default {
  title: "Ports",

  controls() {
    const open = Object.entries(FACETS).filter(([f]) => seesBindings() || !f.startsWith("binding"));
    const groups = open.map(([field, label]) => [field, `By ${label.toLowerCase()}`]);
    return [
      parts.searchBox("Name, address or ID"),
      parts.choice("status", "Status", { "": "Any status", ACTIVE: "Active", DOWN: "Down" }),
      parts.choice("group_by", "Grouping", { "": "Not grouped", ...Object.fromEntries(groups) }),
    ];
  },

  async load({ query }) {
    const chosen = query.network_id && `/v2.0/networks/${encodeURIComponent(query.network_id)}`;
    const [found, projectName, filtered] = await Promise.all([
      get("/v2.0/kaon/port-search", { ...query, page: pageNumber() }),
      ("project_id" in query || query.group_by === "project_id") && projectNames(),
      chosen && optional(recent(30, chosen, { fields: ["id", "name"] })),
    ]);
    if (filtered) found.networks[filtered.network.id] ??= filtered.network;
    const label = (field, value) => {
      if (field === "network_id") return nameOf(found.networks[value] ?? { id: value });
      return (field === "project_id" ? projectName(value) : value) || "None";
    };
    return { ...found, label };
  },

  render(found, { query }) {
    const items = found.ports ?? found.groups;
    if (!items.length && Object.keys(query).every((name) => name === "group_by")) {
      const advice = "A port is one NIC's place on a network.";
      return parts.empty("No ports yet", advice, "openstack port create web --network blue");
    }
    const chips = Object.keys(FACETS)
      .filter((field) => field in query)
      .map((field) => chip(field, found.label(field, query[field])));
    const amount = counted(found.total, found.groups ? "group" : "port");
    return [
      h("div", { class: "chips" }, h("p", { role: "status" }, amount), chips),
      !items.length && parts.noMatch("ports"),
      items.length > 0 && (found.groups ? groupTable(found, query.group_by) : portTable(found)),
      parts.pager(Math.ceil(found.total / found.page_size)),
    ];
  },
};

export function statusBadge(port) {
  if (port["binding:vif_type"] === "binding_failed") return badge("bad", "Binding failed");
  if (!port.admin_state_up) return badge("warn", "Disabled");
  return port.status === "ACTIVE" ? badge("good", "Active") : badge("idle", "Down");
}

function chip(field, label) {
  const text = `${FACETS[field]}: ${label}`;
  const attributes = {
    class: "chip",
    "data-key": field,
    "aria-label": `Remove the filter ${text}`,
  };
  return h("a", { ...attributes, href: amended({ [field]: undefined }) }, text, " ×");
}

function portTable({ ports, label }) {
  const facet = (field) => (port) =>
    port[field]
      ? link(amended({ [field]: port[field] }), label(field, port[field]))
      : quiet("None");
  return table(ports, (port) => port.id, {
    Port: (port) => link(`#/ports/${port.id}`, nameOf(port)),
    Status: statusBadge,
    Addresses: (port) =>
      few(
        port.fixed_ips.map((ip) => ip.ip_address),
        2,
      ) || quiet("None"),
    Network: facet("network_id"),
    Host: seesBindings() && facet("binding:host_id"),
    Owner: facet("device_owner"),
  });
}

function groupTable({ groups, label }, field) {
  return table(groups, (group) => group.value, {
    [FACETS[field]]: ({ value }) =>
      link(amended({ group_by: undefined, [field]: value }), label(field, value)),
    Ports: (group) => number(group.ports),
    Active: (group) => [number(group.active), parts.meter([[group.active, "good"]], group.ports)],
  });
}
