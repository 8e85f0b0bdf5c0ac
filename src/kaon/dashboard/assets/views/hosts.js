// Each host, with its agents and what it carries.

import { get } from "../api.js";
import { h } from "../dom.js";
import { portsLink, searchFor, withLinks } from "../links.js";
import * as parts from "../parts.js";
import { address } from "../place.js";
import { activeShare, compare, counted, number } from "../words.js";

const { badge, lines, link, quiet } = parts;
const IDLE = { ports: 0, active: 0, failed: 0, gateways: 0 };

export default {
  title: "Hosts",
  forAdmins: "It shows each host's agents, physnets, ports and gateways.",
  controls: () => parts.searchBox("Host, physnet or zone"),

  async load() {
    const [{ agents }, usage] = await Promise.all([
      get("/v2.0/agents"),
      get("/v2.0/kaon/host-usage", { placement: false }),
    ]);
    return hostsOf(agents, usage);
  },

  render(hosts) {
    if (!hosts.length) return noHosts();
    const found = parts.searched(hosts, (host) => [host.name, host.zone, ...physnets(host)]);
    return [verdict(hosts), found.length ? parts.paged(found, hostTable) : parts.noMatch("hosts")];
  },
};

/** Those in trouble first. */
export function hostsOf(agents, usage) {
  const carried = new Map((usage.hosts ?? []).map((each) => [each.host, each]));
  const nics = Map.groupBy(usage.nics, (nic) => nic.host);
  const hosts = [...Map.groupBy(agents, (agent) => agent.host)].map(([name, own]) => ({
    ...(carried.get(name) ?? IDLE),
    name,
    agents: own,
    nics: nics.get(name) ?? [],
    zone: own.find((agent) => agent.availability_zone)?.availability_zone ?? "",
    isDead: own.some((agent) => !agent.alive),
    problems: own.flatMap((agent) => agent.resources_problems),
  }));
  const rank = (host) => (host.isDead ? 0 : needsCare(host) ? 1 : 2);
  return hosts.sort((one, other) => rank(one) - rank(other) || compare(one.name, other.name));
}

export function noHosts() {
  const advice = "A host appears when its ovn-controller or agent joins. To simulate two, as root:";
  return parts.empty("No hosts yet", advice, "kaon lab up");
}

function needsCare(host) {
  return host.failed > 0 || host.problems.length > 0;
}

function verdict(hosts) {
  const all = counted(hosts.length, "host");
  const have = (amount) => (amount === 1 ? "has" : "have");
  const dead = hosts.filter((host) => host.isDead).length;
  if (dead) return parts.summary("bad", `${number(dead)} of ${all} ${have(dead)} a dead agent.`);
  const ailing = hosts.filter(needsCare).length;
  if (!ailing) return parts.summary("good", `${all} alive.`);
  const what = "a failed binding or a faulty offer";
  return parts.summary("warn", `${all} alive. ${number(ailing)} ${have(ailing)} ${what}.`);
}

function physnets(host) {
  const names = host.agents.flatMap(({ configurations: given }) => {
    const ofChassis = String(given["bridge-mappings"] ?? "").split(",");
    const ofAgent = Object.keys(given.bridge_mappings ?? given.device_mappings ?? {});
    return [...ofChassis.map((pair) => pair.split(":")[0].trim()), ...ofAgent];
  });
  return [...new Set(names)].filter(Boolean).sort(compare);
}

function agentLine(agent) {
  const heard = new Date(`${agent.heartbeat_timestamp.replace(" ", "T")}Z`).toLocaleString();
  return [
    agent.alive ? badge("good", "Alive") : badge("bad", "Dead"),
    !agent.admin_state_up && [" ", badge("warn", "Disabled")],
    " ",
    link(searchFor(agent.id), agent.agent_type),
    !agent.alive && h("div", { class: "quiet" }, `Last heard ${heard}`),
  ];
}

function hostTable(hosts) {
  const ports = (host, more, text) => portsLink({ "binding:host_id": host.name, ...more }, text);
  const failed = (host) => badge("bad", `${number(host.failed)} failed to bind`);
  const problem = (text) => h("p", { class: "warn" }, withLinks(text));
  return parts.table(hosts, (host) => host.name, {
    Host: (host) => lines([h("strong", null, host.name), quiet(host.zone)]),
    Agents: (host) => [lines(host.agents.map(agentLine)), host.problems.map(problem)],
    Physnets: (host) => physnets(host).join(", ") || quiet("Tunnels only"),
    Ports: (host) =>
      lines([
        ports(host, {}, activeShare(host)),
        host.failed > 0 && ports(host, { "binding:vif_type": "binding_failed" }, failed(host)),
      ]),
    Gateways: (host) =>
      host.gateways
        ? ports(host, { device_owner: "network:router_gateway" }, number(host.gateways))
        : quiet("None"),
    Bandwidth: (host) =>
      host.nics.length
        ? link(address("bandwidth", { search: host.name }), counted(host.nics.length, "NIC"))
        : quiet("No offer"),
  });
}
