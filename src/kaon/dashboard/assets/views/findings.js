// What `kaon doctor` finds.

import { recent } from "../api.js";
import { h } from "../dom.js";
import { isUuid, searchFor, withLinks } from "../links.js";
import * as parts from "../parts.js";
import { address } from "../place.js";
import { counted, number } from "../words.js";

export const FINDINGS_SECONDS = 10;

// Where these types of object are shown. A search for its ID shows any other.
const PLACES = {
  port: ({ id }) => `#/ports/${id}`,
  router: ({ id }) => address("topology", { search: id }),
  agent: ({ name }) => address("hosts", { search: name }),
  network_segment_range: ({ id }) => `#/segments/${id}`,
  resource_provider: ({ name }) => address("bandwidth", { search: name.split(":")[0] }),
};

export default {
  title: "Findings",
  forAdmins: "It shows what kaon doctor finds wrong, and how to mend it.",
  controls: () => parts.searchBox("Object, check or cause"),

  async load() {
    const [report, hosts] = await Promise.all([
      recent(FINDINGS_SECONDS, "/v2.0/kaon/findings"),
      recent(FINDINGS_SECONDS, "/v2.0/agents", { fields: "id", limit: 1 }),
    ]);
    return { ...report, hasHosts: hosts.agents.length > 0 };
  },

  render({ findings, omitted, notes, hasHosts }) {
    const remarks = [
      ...Object.entries(omitted).map(
        ([check, n]) => `${number(n)} more of ${check} are not listed.`,
      ),
      ...notes,
    ].map((text) => h("p", { class: "quiet" }, text));
    if (!findings.length && !hasHosts) {
      const advice = "But no host has joined yet, so no packet moves. To simulate two, as root:";
      return [parts.empty("Nothing is wrong", advice, "kaon lab up"), remarks];
    }
    if (!findings.length) {
      const advice =
        "Hosts, bindings, guarantees, ranges, gateways and OVN are checked as you watch.";
      return [parts.empty("Nothing is wrong", advice), remarks];
    }
    const errors = findings.filter((finding) => finding.severity === "error").length;
    const amounts = Object.entries({ error: errors, warning: findings.length - errors })
      .filter(([, amount]) => amount > 0)
      .map(([noun, amount]) => counted(amount, noun));
    const textsOf = ({ check, object, cause }) => [check, object.id, object.name, cause];
    const found = parts.searched(findings, textsOf);
    return [
      parts.summary(errors ? "bad" : "warn", `${amounts.join(" and ")}.`),
      remarks,
      found.length ? parts.paged(found, findingList) : parts.noMatch("findings"),
    ];
  },

  whenAway: ({ findings }) =>
    !findings.length &&
    parts.empty("The cloud cannot be checked now", "There were no findings at the last check."),
};

export function findingList(findings) {
  return h("ul", { class: "findings" }, findings.map(item));
}

function item({ check, severity, object, cause, remedy, command, fixable, alternative }) {
  const name = object.name || object.id;
  const href = PLACES[object.type]?.(object) ?? (isUuid(object.id) && searchFor(object.id));
  return h(
    "li",
    { class: "card", "data-key": `${check} ${object.id}` },
    h(
      "p",
      null,
      severity === "error" ? parts.badge("bad", "Error") : parts.badge("warn", "Warning"),
      ` ${object.type.replaceAll("_", " ")} `,
      h("strong", null, href ? parts.link(href, name) : name),
      " ",
      parts.quiet(check),
    ),
    h("p", null, withLinks(cause)),
    h("p", { class: "quiet" }, remedy, fixable && " kaon doctor --fix can do this."),
    command && parts.command(command),
    alternative && [
      h("p", { class: "quiet" }, alternative.remedy),
      parts.command(alternative.command),
    ],
  );
}
