// One port: its binding, and why it is as it is.

import { get, isAdmin, optional, projectNames, recent, seesBindings } from "../api.js";
import { h } from "../dom.js";
import { empty, facts, lines, link, quiet, section, summary } from "../parts.js";
import { address } from "../place.js";
import { nameOf, number, rate } from "../words.js";
import { FINDINGS_SECONDS, findingList } from "./findings.js";
import { statusBadge } from "./ports.js";

const NAMES_SECONDS = 10;
const FIELDS = ["id", "name"];
const FORWARDING_FIELDS = ["floating_ip_address", "port_forwardings", "status_reason"];
const LOG_FIELDS = [...FIELDS, "project_id", "resource_id", "target_id", "event"];
const EVENTS = { ACCEPT: "what passes", DROP: "what is dropped", ALL: "what passes or is dropped" };

export default {
  title: "Port",

  async load({ id }) {
    const port = (await optional(get(`/v2.0/ports/${encodeURIComponent(id)}`)))?.port;
    if (!port) return {};
    const policyId = port.qos_policy_id ?? port.qos_network_policy_id;
    const related = (path, query) => optional(recent(NAMES_SECONDS, `/v2.0/${path}`, query));
    const [network, policy, groups, floating, own, logs, doctor, projectName] = await Promise.all([
      related(`networks/${port.network_id}`, { fields: FIELDS }),
      policyId && related(`qos/policies/${policyId}`),
      port.security_groups.length > 0 &&
        related("security-groups", { id: port.security_groups, fields: FIELDS }),
      related("floatingips", { port_id: port.id }),
      related("floatingips", { project_id: port.project_id, fields: FORWARDING_FIELDS }),
      port.port_security_enabled && related("log/logs", { enabled: true, fields: LOG_FIELDS }),
      isAdmin() && optional(recent(FINDINGS_SECONDS, "/v2.0/kaon/findings", { port_id: port.id })),
      projectNames(),
    ]);
    const found = { ...network, ...policy, ...groups, ...floating, ...logs, ...doctor };
    return { port, projectName, forwarders: own?.floatingips ?? [], ...found };
  },

  render(data) {
    const { port, findings, notes } = data;
    if (!port) {
      const advice = ["It was deleted, or is not yours to see. ", link("#/ports", "See all ports")];
      return empty("There is no such port", advice);
    }
    return [
      h("div", { class: "top" }, h("h1", null, nameOf(port), " ", statusBadge(port))),
      summary(...reason(port)),
      h(
        "div",
        { class: "pair" },
        section("Binding", binding(data)),
        section("Network", connection(data)),
      ),
      findings?.length > 0 && section("Findings", findingList(findings)),
      notes?.length > 0 && section("Checklist", h("div", { class: "card notes" }, lines(notes))),
    ];
  },
};

/** A tone, and why the port has its status. */
function reason(port) {
  const [host, type] = [port["binding:host_id"], port["binding:vif_type"]];
  if (type === "binding_failed") return ["bad", port["binding:failure_reason"]];
  if (!port.admin_state_up) return ["warn", "The port is disabled, so it passes no traffic."];
  const setup = port["binding:vif_details"]?.switch_setup;
  if (setup) return ["idle", setup];
  if (port.status === "ACTIVE") return ["good", host ? `It is up on ${host}.` : "It is up."];
  if (port.device_owner === "network:floatingip") {
    return ["idle", "It only holds a floating IP's address, so no host carries it."];
  }
  if (port.device_owner.startsWith("network:router")) {
    return ["warn", "It is a router's, and is not in service. The topology shows that router."];
  }
  if (!seesBindings()) {
    return ["idle", "No host has plugged it. An admin can see whether it is bound, and why not."];
  }
  if (!host) return ["idle", "It is not bound. Nova binds it, or kaon schedule, or kaon plug."];
  return ["warn", `It is bound to ${host}, which has not reported it plugged.`];
}

function binding({ port, policy }) {
  const host = port["binding:host_id"];
  const policyId = port.qos_policy_id ?? port.qos_network_policy_id;
  const inherited = !port.qos_policy_id && quiet(" from the network");
  return facts({
    Host: seesBindings()
      ? (host && link(address("hosts", { search: host }), host)) || quiet("None")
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
    Profile: pairs(port["binding:profile"]),
    "QoS policy": policyId && [nameOf(policy ?? { id: policyId }), inherited],
    "QoS rules": policy && lines(policy.rules.map(rule)),
    Owner: port.device_owner,
    Device: port.device_id,
  });
}

function connection({ port, network, security_groups: groups, floatingips, logs, ...more }) {
  const { forwarders, projectName } = more;
  const known = new Map((groups ?? []).map((group) => [group.id, group]));
  const groupNames = port.security_groups.map((id) => nameOf(known.get(id) ?? { id })).join(", ");
  return facts({
    Network: link(
      address("topology", { search: port.network_id }),
      nameOf(network ?? { id: port.network_id }),
    ),
    Addresses: lines(port.fixed_ips.map((ip) => ip.ip_address)),
    "Floating IPs": lines((floatingips ?? []).map(floatingLine)),
    "Forwarded ports": lines(forwarders.flatMap((ip) => forwardings(ip, port))),
    MAC: port.mac_address,
    "Security groups": port.port_security_enabled
      ? groupNames || "None, so all IP is dropped"
      : "Port security is off",
    Logs: lines((logs ?? []).filter((log) => covers(log, port)).map(logLine)),
    Subports: lines((port.trunk_details?.sub_ports ?? []).map(subport)),
    Project: projectName(port.project_id),
    ID: port.id,
    Updated: new Date(port.updated_at).toLocaleString(),
  });
}

function covers(log, port) {
  if (log.resource_id && !port.security_groups.includes(log.resource_id)) return false;
  if (log.target_id) return log.target_id === port.id;
  return Boolean(log.resource_id) || log.project_id === port.project_id;
}

function logLine(log) {
  return [nameOf(log), " ", quiet(EVENTS[log.event])];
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
  return [ip.floating_ip_address, " ", quiet(ip.status_reason ?? way)];
}

function subport({ port_id: id, segmentation_id: tag }) {
  return link(`#/ports/${id}`, `VLAN ${tag}`);
}

function pairs(object) {
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  return lines(Object.entries(object ?? {}).map(([key, value]) => [quiet(key, " "), text(value)]));
}

function rule({ type, direction, ...given }) {
  if (type === "minimum_bandwidth") return `At least ${rate(given.min_kbps)} ${direction}`;
  if (type === "bandwidth_limit") return `At most ${rate(given.max_kbps)} ${direction}`;
  if (type === "dscp_marking") return `DSCP ${given.dscp_mark}`;
  return `At least ${number(given.min_kpps)} kpacket/s ${direction}`;
}
