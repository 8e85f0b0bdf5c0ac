// One NIC, and who holds its bandwidth.

import { get, projectNames } from "../api.js";
import { h } from "../dom.js";
import { commaList, hostLink, portLink, projectLink, searchFor, withLinks } from "../links.js";
import * as parts from "../parts.js";
import { compare, nameOf, rate } from "../words.js";
import { hostsOf } from "./hosts.js";
import { faultBadges, judged, use, whatIsLeft } from "./nic-use.js";

const { badge, link, quiet } = parts;

export default {
  title: "NIC",
  seconds: 5,
  forAdmins: "It shows which ports hold a NIC's bandwidth.",

  async load({ id }) {
    const usage = await get("/v2.0/kaon/host-usage", { nic_id: id });
    const [nic] = usage.nics;
    if (!nic) return {};
    const asking = [get("/v2.0/agents", { host: nic.host }), projectNames()];
    const [{ agents }, projectName] = await Promise.all(asking);
    const [host] = hostsOf(agents, usage);
    const problems = [usage.placement_trouble, ...(host?.problems ?? [])].filter(Boolean);
    return { nic: judged(nic, host), holders: usage.holders.sort(byAmount), problems, projectName };
  },

  render({ nic, holders, problems, projectName }, { id }) {
    if (!nic) {
      const advice = [
        "No host offers bandwidth by this ID. ",
        link(searchFor(id), "Search for it"),
      ];
      return parts.empty("There is no such NIC", advice);
    }
    const tone = nic.tone === "good" && problems.length ? "warn" : nic.tone;
    const rows = (some) => holderTable(some, projectName);
    return [
      h("div", { class: "top" }, h("h1", null, `${nic.name} on ${nic.host}`, faultBadges(nic))),
      parts.summary(tone, `It has ${whatIsLeft(nic)}. `, withLinks(problems.join(" "))),
      parts.facts({
        Host: hostLink(nic.host),
        Physnets: nic.physnets.join(", "),
        Egress: use(nic.egress),
        Ingress: use(nic.ingress),
        Provider: nic.id,
      }),
      parts.section(
        "Guarantees",
        holders.length ? parts.paged(holders, rows) : quiet("No port has a guarantee on it."),
      ),
    ];
  },
};

function byAmount(one, other) {
  const amount = (holder) => holder.egress_kbps + holder.ingress_kbps;
  const name = (holder) => (holder.ports[0] ? nameOf(holder.ports[0]) : holder.consumer_id);
  return amount(other) - amount(one) || compare(name(one), name(other));
}

function holderTable(holders, projectName) {
  const keyOf = (holder) => (holder.claimed ? holder.ports[0].id : `rest ${holder.consumer_id}`);
  const isServer = (holder) => holder.consumer_id !== holder.ports[0]?.id;
  return parts.table(holders, keyOf, {
    Port: ({ ports, claimed }) => [
      commaList(ports.map(portLink)),
      !claimed && [
        " ",
        link("#/findings?search=allocation", badge("warn", "No bound port claims it")),
      ],
    ],
    Server: (holder) =>
      isServer(holder)
        ? link(searchFor(holder.consumer_id), nameOf({ id: holder.consumer_id }))
        : quiet("None"),
    Project: ({ ports }) => projectLink(ports[0]?.project_id, projectName) || quiet("Not known"),
    Egress: (holder) => rate(holder.egress_kbps),
    Ingress: (holder) => rate(holder.ingress_kbps),
  });
}
