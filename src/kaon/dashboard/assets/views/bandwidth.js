// What Placement has guaranteed on each NIC, the tightest first.

import { get, recent } from "../api.js";
import { h } from "../dom.js";
import { hostLink, withLinks } from "../links.js";
import * as parts from "../parts.js";
import { compare, counted, number, rate } from "../words.js";
import { hostsOf, noHosts } from "./hosts.js";
import oneNic from "./nic.js";
import { DIRECTIONS, faultBadges, judged, use, whatIsLeft } from "./nic-use.js";

const { lines, link, quiet, section, table } = parts;
const TONES = ["bad", "warn", "good"];
const MOST_PROBLEMS = 5;

export default {
  title: "Bandwidth",
  seconds: 5,
  forAdmins: "It shows how much of each host's bandwidth is guaranteed to ports.",
  controls: () => parts.searchBox("Host, NIC or physnet"),
  one: oneNic,

  async load() {
    // Typing in the search box must not ask an outside Placement anew for each letter.
    const asking = [get("/v2.0/agents"), recent(4, "/v2.0/kaon/host-usage")];
    const [{ agents }, usage] = await Promise.all(asking);
    const hosts = new Map(hostsOf(agents, usage).map((host) => [host.name, host]));
    const nics = usage.nics.map((nic) => judged(nic, hosts.get(nic.host))).sort(byTightness);
    return { hosts: [...hosts.values()], nics, trouble: usage.placement_trouble };
  },

  render({ hosts, nics, trouble }) {
    const refused = hosts.filter((host) => host.problems.length);
    if (!nics.length && !refused.length) return hosts.length ? noOffers() : noHosts();
    const found = parts.searched(nics, (nic) => [nic.id, nic.host, nic.name, ...nic.physnets]);
    const tables = (some) => [nicTable(some), hostTotals(some, nics)];
    return [
      verdict(nics, refused, trouble),
      problems(parts.searched(refused, (host) => [host.name])),
      found.length ? parts.paged(found, tables) : nics.length > 0 && parts.noMatch("NICs"),
    ];
  },
};

/** Those in trouble come first, however much a larger NIC has left. */
function byTightness(one, other) {
  return (
    TONES.indexOf(one.tone) - TONES.indexOf(other.tone) ||
    one.left - other.left ||
    compare(`${one.host} ${one.name}`, `${other.host} ${other.name}`)
  );
}

function noOffers() {
  const advice =
    "Guarantees are best effort until a host offers bandwidth. To offer 10 Gbit/s each way on the" +
    " bridge br-physnet0, add this option to the host's ovn-cms-options:";
  const option = "resource_provider_bandwidths=br-physnet0:10000000:10000000";
  return parts.empty("No host offers bandwidth", advice, option);
}

function verdict(nics, refused, trouble) {
  const tight = nics.filter((nic) => nic.isTight);
  const tightest = tight[0] ?? nics.toSorted((one, other) => one.left - other.left)[0];
  const faulty = nics.filter((nic) => nic.faults.length && !nic.isTight).length;
  const remarks = [
    trouble && `${trouble} Some figures are only what ports claim.`,
    !trouble && faulty > 0 && `${counted(faulty, "NIC")} ${faulty === 1 ? "has" : "have"} a fault.`,
    refused.length > 0 && `The offer of ${counted(refused.length, "host")} has a problem.`,
  ].filter(Boolean);
  const worst = nics[0]?.tone ?? "warn";
  return parts.summary(
    worst === "good" && remarks.length ? "warn" : worst,
    tightest && [
      `${parts.fullnessInWords(tight.length, nics.length, "NIC")} The tightest is `,
      link(`#/bandwidth/${tightest.id}`, `${tightest.name} on ${tightest.host}`),
      `, with ${whatIsLeft(tightest)}. `,
    ],
    remarks.join(" "),
  );
}

function problems(hosts) {
  const line = (host) => [hostLink(host.name), ": ", withLinks(host.problems.join(" "))];
  const more = hosts.length - MOST_PROBLEMS;
  const all = hosts.slice(0, MOST_PROBLEMS).map(line);
  if (more > 0) all.push(link("#/hosts", counted(more, "more host")));
  return (
    all.length > 0 && h("div", { class: "card notes warn", "data-key": "problems" }, lines(all))
  );
}

function nicTable(nics) {
  const open = (nic, text) => link(`#/bandwidth/${nic.id}`, text);
  const rows = table(nics, (nic) => nic.id, {
    NIC: (nic) => [open(nic, nic.name), " ", quiet(nic.physnets.join(", ")), faultBadges(nic)],
    Host: (nic) => hostLink(nic.host),
    Ports: (nic) => open(nic, number(nic.ports)),
    Left: (nic) => (Number.isFinite(nic.left) ? rate(Math.max(nic.left, 0)) : "0"),
    "Guaranteed egress": (nic) => use(nic.egress),
    "Guaranteed ingress": (nic) => use(nic.ingress),
  });
  return h("div", { class: "nics", "data-key": "nics" }, rows);
}

/** For those of the hosts on this page that have several NICs. */
function hostTotals(shown, all) {
  const byHost = Map.groupBy(all, (nic) => nic.host);
  const hosts = [...new Set(shown.map((nic) => nic.host))].filter((n) => byHost.get(n).length > 1);
  const inAll = (direction) => (host) => {
    const sum = (key) => byHost.get(host).reduce((total, nic) => total + nic[direction][key], 0);
    return `${rate(sum("guaranteed_kbps"))} of ${rate(sum("total_kbps"))}`;
  };
  const [egress, ingress] = DIRECTIONS.map(inAll);
  const columns = { Host: hostLink, "Guaranteed egress": egress, "Guaranteed ingress": ingress };
  return hosts.length > 0 && section("All NICs of a host", table(hosts, String, columns));
}
