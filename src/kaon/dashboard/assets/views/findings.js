// What `kaon doctor` finds.

import { recent } from "../api.js";
import { h } from "../dom.js";
import * as parts from "../parts.js";
import { address } from "../place.js";
import { counted, number } from "../words.js";

export const FINDINGS_SECONDS = 10;

// Where each type of object is shown.
const PLACES = {
  port: ({ id }) => `#/ports/${id}`,
  router: ({ id }) => address("topology", { search: id }),
  agent: ({ name }) => address("hosts", { search: name }),
  network_segment_range: ({ id }) => address("segments", { search: id }),
  resource_provider: ({ name }) => address("bandwidth", { search: name.split(":")[0] }),
};

export default {
  title: "Findings",
  forAdmins: "It shows what kaon doctor finds wrong, and how to mend it.",
  controls: () => parts.searchBox("Object, check or cause"),
  load: () => recent(FINDINGS_SECONDS, "/v2.0/kaon/findings"),

  render({ findings, omitted, notes }) {
    const remarks = [
      ...Object.entries(omitted).map(
        ([check, n]) => `${number(n)} more of ${check} are not listed.`,
      ),
      ...notes,
    ].map((text) => h("p", { class: "quiet" }, text));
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
};

export function findingList(findings) {
  return h("ul", { class: "findings" }, findings.map(item));
}

function item({ check, severity, object, cause, remedy, command, fixable }) {
  const [name, href] = [object.name || object.id, PLACES[object.type]?.(object)];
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
    h("p", null, cause),
    h("p", { class: "quiet" }, remedy, fixable && " kaon doctor --fix can do this."),
    command && parts.command(command),
  );
}
