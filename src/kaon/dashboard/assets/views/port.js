// One port: its binding, and why it is as it is.

import { get, isAdmin, optional, projectNames, recent, seesBindings } from "../api.js";
import { h } from "../dom.js";
import * as links from "../links.js";
import { empty, facts, lines, link, quiet, section, summary } from "../parts.js";
import { nameOf, number, rate } from "../words.js";
import { FINDINGS_SECONDS, findingList } from "./findings.js";
import { reason } from "./port-reason.js";
import { stateBadge } from "./port-table.js";

const { commaList, objectLink, searchFor, withLinks } = links;
const NAMES_SECONDS = 10;
const FIELDS = ["id", "name"];
const FORWARDING_FIELDS = ["floating_ip_address", "port_forwardings", "status_reason"];
const LOG_FIELDS = [...FIELDS, "project_id", "resource_id", "target_id", "event"];
const EVENTS = { ACCEPT: "what passes", DROP: "what is dropped", ALL: "what passes or is dropped" };

export default {
  title: "Port",

  async load({ id }) {
    const [shown, listed] = await Promise.all([
      optional(get(`/v2.0/ports/${encodeURIComponent(id)}`)),
      optional(get("/v2.0/kaon/port-search", { id })),
    ]);
    if (!shown) return {};
    const state = listed?.ports[0]?.state ?? (shown.port.status === "ACTIVE" ? "active" : "down");
    const port = { ...shown.port, state };
    const policyId = port.qos_policy_id ?? port.qos_network_policy_id;
    const related = (path, query) => optional(recent(NAMES_SECONDS, `/v2.0/${path}`, query));
    const [network, policy, groups, floating, own, logs, doctor, ...more] = await Promise.all([
      related(`networks/${port.network_id}`, { fields: FIELDS }),
      policyId && related(`qos/policies/${policyId}`),
      port.security_groups.length > 0 &&
        related("security-groups", { id: port.security_groups, fields: FIELDS }),
      related("floatingips", { port_id: port.id }),
      related("floatingips", { project_id: port.project_id, fields: FORWARDING_FIELDS }),
      port.port_security_enabled && related("log/logs", { enabled: true, fields: LOG_FIELDS }),
      isAdmin() && optional(recent(FINDINGS_SECONDS, "/v2.0/kaon/findings", { port_id: port.id })),
      projectNames(),
      deviceOf(port),
    ]);
    const [projectName, device] = more;
    const found = { ...network, ...policy, ...groups, ...floating, ...logs, ...doctor };
    return { port, projectName, forwarders: own?.floatingips ?? [], ...found, ...device };
  },

  render(data) {
    const { port, findings, notes } = data;
    if (!port) {
      const advice = ["It was deleted, or is not yours to see. ", link("#/ports", "See all ports")];
      return empty("There is no such port", advice);
    }
    return [
      h("div", { class: "top" }, h("h1", null, nameOf(port), " ", stateBadge(port))),
      summary(...reason(data)),
      h(
        "div",
        { class: "pair" },
        section("Binding", binding(data)),
        section("Network", connection(data)),
      ),
      findings?.length > 0 && section("Findings", findingList(findings)),
      notes?.length > 0 &&
        section(
          "Checklist",
          h("div", { class: "card notes" }, lines(notes.map((note) => withLinks(note)))),
        ),
    ];
  },
};

/** The router or the floating IP that the port is a part of. */
async function deviceOf({ device_owner: owner, device_id: id }) {
  const read = (path, query) => optional(get(`/v2.0/${path}/${encodeURIComponent(id)}`, query));
  if (id && owner.startsWith("network:router")) {
    return read("routers", { fields: [...FIELDS, "gateway_paths"] });
  }
  return (
    id && owner === "network:floatingip" && { standsFor: (await read("floatingips"))?.floatingip }
  );
}

function binding({ port, policy, router }) {
  const { "binding:host_id": host, device_id: device } = port;
  const policyId = port.qos_policy_id ?? port.qos_network_policy_id;
  const inherited = !port.qos_policy_id && quiet(" from the network");
  return facts({
    Host: seesBindings()
      ? (host && links.hostLink(host)) || quiet("None")
      : quiet("Shown to admins"),
    "VNIC type": port["binding:vnic_type"],
    "NUMA affinity": port.numa_affinity_policy,
    "Device profile": port.device_profile,
    "Hardware offload": port.hardware_offload_type,
    Trusted: { true: "Yes", false: "No" }[port.trusted],
    Link:
      port["binding:vif_type"] === "hw_veb" &&
      (port.propagate_uplink_status ? "Follows the card's uplink" : "Up, whatever the uplink does"),
    "VIF type": port["binding:vif_type"],
    "VIF details": pairs(port["binding:vif_details"]),
    Profile: profile(port["binding:profile"]),
    "QoS policy": policyId && [objectLink(policy ?? { id: policyId }), inherited],
    "QoS rules": policy && lines(policy.rules.map(rule)),
    Owner: port.device_owner,
    Device: router
      ? links.topologyLink(router)
      : device && links.portsLink({ device_id: device }, device),
  });
}

function connection({ port, network, security_groups: groups, floatingips, logs, ...more }) {
  const { forwarders, projectName } = more;
  const known = new Map((groups ?? []).map((group) => [group.id, group]));
  const groupLinks = port.security_groups.map((id) => objectLink(known.get(id) ?? { id }));
  return facts({
    Network: links.topologyLink(network ?? { id: port.network_id }),
    Addresses: lines(port.fixed_ips.map((ip) => link(searchFor(ip.subnet_id), ip.ip_address))),
    "Address pairs": lines((port.allowed_address_pairs ?? []).map((each) => pairLine(each, port))),
    "Floating IPs": lines((floatingips ?? []).map(floatingLine)),
    "Forwarded ports": lines(forwarders.flatMap((ip) => forwardings(ip, port))),
    MAC: port.mac_address,
    "Security groups": port.port_security_enabled
      ? (groupLinks.length && commaList(groupLinks)) || "None, so all IP is dropped"
      : "Port security is off",
    Logs: lines((logs ?? []).filter((log) => covers(log, port)).map(logLine)),
    Subports: lines((port.trunk_details?.sub_ports ?? []).map(subport)),
    Project: links.projectLink(port.project_id, projectName),
    ID: withLinks(port.id),
    Updated: new Date(port.updated_at).toLocaleString(),
  });
}

function pairLine({ ip_address: ip, mac_address: mac }, port) {
  return [link(searchFor(ip), ip), mac !== port.mac_address && [" ", quiet(mac)]];
}

function covers(log, port) {
  if (log.resource_id && !port.security_groups.includes(log.resource_id)) return false;
  if (log.target_id) return log.target_id === port.id;
  return Boolean(log.resource_id) || log.project_id === port.project_id;
}

function logLine(log) {
  return [objectLink(log), " ", quiet(EVENTS[log.event])];
}

function forwardings(floating, port) {
  const ports = (each, side) =>
    each[`${side}_port`] ?? each[`${side}_port_range`].replace(":", "-");
  return floating.port_forwardings
    .filter((each) => each.internal_port_id === port.id)
    .map((each) => [
      `${each.protocol.toUpperCase()} ${floating.floating_ip_address}:${ports(each, "external")}`,
      ` to port ${ports(each, "internal")} `,
      quiet(floating.status_reason),
    ]);
}

function floatingLine(ip) {
  const way = ip.distributed
    ? "Distributed to this port's host."
    : ip.centralized_reason && `Not distributed. ${ip.centralized_reason}`;
  return [link(searchFor(ip.id), ip.floating_ip_address), " ", quiet(ip.status_reason ?? way)];
}

function subport({ port_id: id, segmentation_id: tag }) {
  return link(`#/ports/${id}`, `VLAN ${tag}`);
}

function pairs(object) {
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const pair = ([key, value]) => [quiet(key, " "), withLinks(text(value))];
  return lines(Object.entries(object ?? {}).map(pair));
}

/** Its allocation maps each group of the request, which is no object, to a provider. */
function profile({ allocation, ...rest } = {}) {
  const providers = Object.values(allocation ?? {}).map((id) => link(`#/bandwidth/${id}`, `${id}`));
  const held = providers.length ? [[quiet("allocation "), commaList(providers)]] : [];
  return [...lines(held), ...pairs(rest)];
}

function rule({ type, direction, ...given }) {
  if (type === "minimum_bandwidth") return `At least ${rate(given.min_kbps)} ${direction}`;
  if (type === "bandwidth_limit") return `At most ${rate(given.max_kbps)} ${direction}`;
  if (type === "dscp_marking") return `DSCP ${given.dscp_mark}`;
  return `At least ${number(given.min_kpps)} kpacket/s ${direction}`;
}
