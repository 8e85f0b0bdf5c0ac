// Any object, with the fields that the API gives it. Each ID among them is a link.

import { h } from "../dom.js";
import { objectLink, portsLink, projectLink, withLinks } from "../links.js";
import { facts, lines, link, quiet, section } from "../parts.js";
import { address } from "../place.js";
import { nameOf } from "../words.js";

const NAMES = {
  floatingip: "Floating IP",
  subnetpool: "Subnet pool",
  qos_policy: "QoS policy",
  rbac_policy: "RBAC policy",
  network_segment_range: "Segment range",
};
// They repeat another field, or tell a reader nothing. Those of a part repeat its whole's.
const LEFT_OUT = ["tenant_id", "revision_number"];
const LEFT_OUT_OF_PARTS = [
  ...LEFT_OUT,
  "project_id",
  "security_group_id",
  "created_at",
  "updated_at",
];

const inTopology = ({ id }) => link(address("topology", { search: id }), "In the topology");
const itsPorts = (filter) => portsLink(filter, "Its ports");
// Where to go on to.
const WAYS = {
  port: ({ id }) => [link(`#/ports/${id}`, "Its page")],
  network: (network) => [itsPorts({ network_id: network.id }), inTopology(network)],
  subnet: ({ id }) => [itsPorts({ fixed_ips: `subnet_id=${id}` })],
  router: (router) => [inTopology(router)],
  floatingip: ({ port_id: id }) => [id && link(`#/ports/${id}`, "The port that it leads to")],
  security_group: ({ id }) => [itsPorts({ security_groups: id })],
  qos_policy: ({ id }) => [itsPorts({ qos_policy_id: id })],
  network_segment_range: ({ id }) => [link(`#/segments/${id}`, "Its IDs")],
  agent: ({ host }) => [itsPorts({ "binding:host_id": host })],
};

export function kindName(type, isPlural = false) {
  const name = NAMES[type] ?? type[0].toUpperCase() + type.slice(1).replaceAll("_", " ");
  return isPlural ? `${name.replace(/y$/, "ie")}s` : name;
}

export function objectSection({ type, fields, refers_to: known }, projectName) {
  const linkTo = (id) => objectLink({ ...known[id], id });
  const shown = (value, name) => {
    if (name === "project_id") return projectLink(value, projectName);
    return name === "id" ? value : valueOf(value, linkTo);
  };
  const terms = given(fields, LEFT_OUT).map(([name, value]) => [name, shown(value, name)]);
  const ways = (WAYS[type]?.(fields) ?? []).filter(Boolean);
  return section(
    `${kindName(type)} ${fields.floating_ip_address ?? fields.host ?? nameOf(fields)}`,
    ways.length > 0 && h("p", { class: "chips" }, ways),
    h("div", { class: "fields" }, facts(Object.fromEntries(terms))),
  );
}

function given(object, leftOut) {
  const isBlank = (value) =>
    value === null || value === "" || ["[]", "{}"].includes(JSON.stringify(value));
  return Object.entries(object).filter(
    ([name, value]) => !leftOut.includes(name) && !isBlank(value),
  );
}

function valueOf(value, linkTo) {
  if (Array.isArray(value)) return lines(value.map((item) => valueOf(item, linkTo)));
  if (value === null || typeof value !== "object") return withLinks(String(value), linkTo);
  const pair = ([name, part]) => [quiet(name), " ", valueOf(part, linkTo), " "];
  return given(value, LEFT_OUT_OF_PARTS).map(pair);
}
