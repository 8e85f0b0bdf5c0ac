// Guaranteed against total bandwidth, for each host and NIC.

import { h } from "../dom.js";
import * as parts from "../parts.js";
import { address } from "../place.js";
import { number, percent, rate } from "../words.js";
import { loadHosts, problemsOf } from "./hosts.js";

const { link, quiet } = parts;
const DIRECTIONS = ["egress", "ingress"];
const TUNNELS = "rp_tunnelled";

export default {
  title: "Bandwidth",
  forAdmins: "It shows how much of each host's bandwidth is guaranteed to ports.",
  controls: () => parts.searchBox("Host, NIC or physnet"),
  load: loadHosts,

  render(hosts) {
    const offering = hosts.filter((host) => host.nics.length || host.problems.length);
    if (!offering.length) {
      const advice = "Guarantees are best effort until a host has this in its ovn-cms-options:";
      const option = "resource_provider_bandwidths=br-physnet0:10000000:10000000";
      return parts.empty("No host offers bandwidth", advice, option);
    }
    const textsOf = (host) => [host.name, ...host.nics.flatMap((n) => [n.device, ...n.physnets])];
    const found = parts.searched(offering, textsOf);
    return [
      verdict(offering.flatMap((host) => host.nics)),
      found.length ? parts.paged(found, (some) => some.map(hostSection)) : parts.noMatch("hosts"),
    ];
  },
};

function verdict(nics) {
  const isTight = ({ guaranteed_kbps: used, total_kbps: total }) =>
    total > 0 && parts.fullness(used, total) !== "accent";
  const tight = nics.filter((nic) => DIRECTIONS.some((way) => isTight(nic[way]))).length;
  return parts.fullnessSummary(tight, nics.length, "NIC");
}

function hostSection(host) {
  const ports = address("ports", { "binding:host_id": host.name });
  const inAll = (direction) => {
    const sum = (key) => host.nics.reduce((total, nic) => total + nic[direction][key], 0);
    return `${rate(sum("guaranteed_kbps"))} of ${rate(sum("total_kbps"))} ${direction}`;
  };
  const isKnown = host.nics.length > 0 && host.nics.every((nic) => nic.egress.total_kbps !== null);
  return h(
    "section",
    { class: "nics", "data-key": host.name },
    h(
      "h2",
      null,
      link(ports, host.name),
      host.isDead && parts.badge("bad", "Dead"),
      isKnown && quiet(DIRECTIONS.map(inAll).join(", ")),
    ),
    problemsOf(host),
    host.nics.length > 0 &&
      parts.table(host.nics, (nic) => nic.id, {
        NIC: (nic) => [
          nic.device === TUNNELS ? "Tunnels" : nic.device,
          " ",
          quiet(nic.physnets.join(", ")),
        ],
        Ports: (nic) => number(nic.ports),
        "Guaranteed egress": (nic) => use(nic.egress),
        "Guaranteed ingress": (nic) => use(nic.ingress),
      }),
  );
}

function use({ guaranteed_kbps: used, total_kbps: total }) {
  if (total === null) return [rate(used), quiet(" of an offer that cannot be read")];
  if (!total)
    return used
      ? h("span", { class: "bad" }, `${rate(used)}, but none is offered`)
      : quiet("Not offered");
  const tone = parts.fullness(used, total);
  return [
    h(
      "div",
      { class: "spread" },
      h("span", null, rate(used), quiet(` of ${rate(total)}`)),
      h("span", { class: tone === "accent" ? "quiet" : tone }, percent(used, total)),
    ),
    parts.meter([[used, tone]], total),
  ];
}
