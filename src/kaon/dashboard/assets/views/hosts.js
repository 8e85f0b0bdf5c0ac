// Each host, with its agents and what it carries.

import { get } from "../api.js";
import { h } from "../dom.js";
import * as parts from "../parts.js";
import { address } from "../place.js";
import { activeShare, compare, counted, number } from "../words.js";

const { badge, lines, link, quiet } = parts;
const IDLE = { ports: 0, active: 0, failed: 0, gateways: 0 };

export default {
  title: "Hosts",
  forAdmins: "It shows each host's agents, physnets, ports and gateways.",
  controls: () => parts.searchBox("Host, physnet or zone"),
  load: loadHosts,

  render(hosts) {
    if (!hosts.length) {
      const advice =
        "A host appears when its ovn-controller or agent joins. To simulate two, as root:";
      return parts.empty("No hosts yet", advice, "kaon lab up");
    }
    const found = parts.searched(hosts, (host) => [host.name, host.zone, ...physnets(host)]);
    const dead = hosts.filter((host) => host.isDead).length;
    const all = counted(hosts.length, "host");
    return [
      dead
        ? parts.summary(
            "bad",
            `${number(dead)} of ${all} ${dead === 1 ? "has" : "have"} a dead agent.`,
          )
        : parts.summary("good", `${all} alive.`),
      found.length ? parts.paged(found, hostTable) : parts.noMatch("hosts"),
    ];
  },
};

/** Those in trouble first. */
export async function loadHosts() {
  const [{ agents }, usage] = await Promise.all([
    get("/v2.0/agents"),
    get("/v2.0/kaon/host-usage"),
  ]);
  const carried = new Map(usage.hosts.map((each) => [each.host, each]));
  const nics = Map.groupBy(usage.nics, (nic) => nic.host);
  const hosts = [...Map.groupBy(agents, (agent) => agent.host)].map(([name, own]) => ({
    ...(carried.get(name) ?? IDLE),
    name,
    agents: own,
    nics: (nics.get(name) ?? []).sort((one, other) => compare(one.device, other.device)),
    zone: own.find((agent) => agent.availability_zone)?.availability_zone ?? "",
    isDead: own.some((agent) => !agent.alive),
    problems: own.flatMap((agent) => agent.resources_problems),
  }));
  return hosts.sort((one, other) => other.isDead - one.isDead || compare(one.name, other.name));
}

export function problemsOf(host) {
  return host.problems.map((problem) => h("p", { class: "warn" }, problem));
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
    ` ${agent.agent_type}`,
    !agent.alive && h("div", { class: "quiet" }, `Last heard ${heard}`),
  ];
}

function hostTable(hosts) {
  const portsOn = (host, more) => address("ports", { "binding:host_id": host.name, ...more });
  const failed = (host) => portsOn(host, { "binding:vif_type": "binding_failed" });
  return parts.table(hosts, (host) => host.name, {
    Host: (host) => lines([h("strong", null, host.name), quiet(host.zone)]),
    Agents: (host) => [lines(host.agents.map(agentLine)), problemsOf(host)],
    Physnets: (host) => physnets(host).join(", ") || quiet("Tunnels only"),
    Ports: (host) =>
      lines([
        link(portsOn(host), activeShare(host)),
        host.failed > 0 &&
          link(failed(host), badge("bad", `${number(host.failed)} failed to bind`)),
      ]),
    Gateways: (host) => number(host.gateways),
    Bandwidth: (host) =>
      host.nics.length
        ? link(address("bandwidth", { search: host.name }), counted(host.nics.length, "NIC"))
        : quiet("No offer"),
  });
}
