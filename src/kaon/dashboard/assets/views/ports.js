// Ports, searched, grouped and paged by the server.

import { get, optional, projectNames, recent, seesBindings } from "../api.js";
import { h } from "../dom.js";
import * as parts from "../parts.js";
import { amended, pageNumber } from "../place.js";
import { activeShare, counted, nameOf, number } from "../words.js";
import { STATES, portTable } from "./port-table.js";

const { link, table } = parts;

// What ports can be grouped and filtered by.
const FACETS = {
  network_id: "Network",
  project_id: "Project",
  device_owner: "Owner",
  "binding:host_id": "Host",
  "binding:vif_type": "Binding",
};
// What links lead here with, besides.
const FILTERS = {
  ...FACETS,
  security_groups: "Security group",
  qos_policy_id: "Own QoS policy",
  device_id: "Device",
  fixed_ips: "Address",
  status: "API status",
};
// The filters whose value is an ID, and where its object is.
const COLLECTIONS = {
  network_id: "networks",
  security_groups: "security-groups",
  qos_policy_id: "qos/policies",
};

export default {
  title: "Ports",

  controls() {
    const open = Object.entries(FACETS).filter(([f]) => seesBindings() || !f.startsWith("binding"));
    const groups = open.map(([field, label]) => [field, `By ${label.toLowerCase()}`]);
    const states = Object.entries(STATES).map(([state, [, label]]) => [state, label]);
    return [
      parts.searchBox("Name, address or ID"),
      parts.choice("state", "Status", { "": "Any status", ...Object.fromEntries(states) }),
      parts.choice("group_by", "Grouping", { "": "Not grouped", ...Object.fromEntries(groups) }),
    ];
  },

  async load({ query }) {
    const [found, projectName, ...filtered] = await Promise.all([
      get("/v2.0/kaon/port-search", { ...query, page: pageNumber() }),
      ("project_id" in query || query.group_by === "project_id") && projectNames(),
      ...Object.entries(COLLECTIONS).map(
        ([field, path]) => query[field] && one(path, query[field]),
      ),
    ]);
    const known = Object.fromEntries(filtered.filter(Boolean).map((item) => [item.id, item]));
    const label = (field, id) => {
      if (field in COLLECTIONS) return nameOf(found.networks[id] ?? known[id] ?? { id });
      return (field === "project_id" ? projectName(id) : id) || "None";
    };
    const isEmpty = !found.total && Object.keys(query).every((name) => name === "group_by");
    return { ...found, label, isEmpty, network: isEmpty && (await anyNetwork()) };
  },

  render(found, { query }) {
    if (found.isEmpty) return firstSteps(found.network);
    const items = found.ports ?? found.groups;
    const chips = Object.keys(FILTERS)
      .filter((field) => field in query)
      .map((field) => chip(field, found.label(field, query[field])));
    const amount = counted(found.total, found.groups ? "group" : "port");
    return [
      h("div", { class: "chips" }, h("p", { role: "status" }, amount), chips),
      !items.length && parts.noMatch("ports"),
      items.length > 0 &&
        (found.groups ? groupTable(found, query.group_by) : portTable(found, amended)),
      parts.pager(Math.ceil(found.total / found.page_size)),
    ];
  },
};

async function one(collection, id) {
  const path = `/v2.0/${collection}/${encodeURIComponent(id)}`;
  const answer = await optional(recent(30, path, { fields: ["id", "name"] }));
  return answer && Object.values(answer)[0];
}

async function anyNetwork() {
  const query = { "router:external": false, fields: "id", limit: 1 };
  return (await optional(get("/v2.0/networks", query)))?.networks[0];
}

function firstSteps(network) {
  const what = "A port is one NIC's place on a network.";
  if (network) {
    const line = `openstack port create web --network ${network.id}`;
    return parts.empty("No ports yet", `${what} To make one:`, line);
  }
  const line = `${parts.FIRST_NETWORK} &&\nopenstack port create web --network blue`;
  return parts.empty("No ports yet", `${what} To make a network with a port:`, line);
}

function chip(field, label) {
  const text = `${FILTERS[field]}: ${label}`;
  const attributes = {
    class: "chip",
    "data-key": field,
    "aria-label": `Remove the filter ${text}`,
  };
  return h("a", { ...attributes, href: amended({ [field]: undefined }) }, text, " ×");
}

function groupTable({ groups, label }, field) {
  const shares = ({ active, unknown = 0 }) => [
    [active, "good"],
    [unknown, "warn"],
  ];
  return table(groups, (group) => group.value, {
    [FACETS[field]]: ({ value }) =>
      link(amended({ group_by: undefined, [field]: value }), label(field, value)),
    Ports: (group) => number(group.ports),
    Active: (group) => [
      activeShare(group),
      parts.meter(shares(group), group.ports - (group.reserved ?? 0)),
    ],
  });
}
