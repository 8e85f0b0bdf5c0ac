// What `kaon trace` tells: the way of a packet, and of its reply.

import { get } from "../api.js";
import { h } from "../dom.js";
import { searchFor } from "../links.js";
import { choice, command, empty, lines, link, quiet, section, summary } from "../parts.js";

// The server waits for its turn, and then gives ovn-trace a minute for each way.
const PATIENCE_MS = 150_000;
const TONES = { delivered: "good", dropped: "bad", unknown: "warn" };
const VERDICTS = {
  delivered: "It arrives.",
  dropped: "It is dropped.",
  unknown: "Kaon cannot tell whether it arrives.",
};
const VERDICTS_WITH_REPLY = {
  delivered: "It arrives, and so does its reply.",
  dropped: "It arrives, but its reply is dropped.",
  unknown: "It arrives. Kaon cannot tell whether its reply does.",
};

export default {
  title: "Trace",
  forAdmins: "It shows where a packet goes, and what drops it.",

  question({ query }) {
    const field = (label, name, attributes) => {
      const plain = { autocomplete: "off", autocapitalize: "none", spellcheck: "false" };
      const input = h("input", { name, value: query[name], ...plain, ...attributes });
      return h("label", { class: name }, label, input);
    };
    const end = { placeholder: "A port's name or ID, or an address", required: true };
    const protocols = { "": "Ping", tcp: "TCP", udp: "UDP" };
    return [
      field("From", "source", end),
      field("To", "destination", end),
      h("label", null, "Packet", choice("protocol", "Packet", protocols)),
      field("Port", "port", { inputmode: "numeric" }),
      h("button", { class: "primary" }, "Trace"),
    ];
  },

  async load({ query }) {
    const [source, destination] = [query.source?.trim(), query.destination?.trim()];
    if (!source || !destination) return {};
    const asked = { source, destination };
    if (["tcp", "udp"].includes(query.protocol)) {
      if (!query.port) return { lacksPort: true };
      asked[query.protocol] = query.port.trim();
    }
    return get("/v2.0/kaon/trace", asked, { patienceMs: PATIENCE_MS });
  },

  render({ trace, lacksPort }) {
    if (lacksPort) return empty("Which port?", "TCP and UDP need a port number, such as 22.");
    if (!trace) {
      const advice =
        "Name two ends to see each security group, router and NAT between them. An address" +
        " that no port has is outside the cloud. No real packet is sent.";
      return empty("Where does a packet go?", advice);
    }
    const { way_back: back, notes } = trace;
    const verdict = back ? VERDICTS_WITH_REPLY[back.outcome] : VERDICTS[trace.outcome];
    const when = quiet(`Traced at ${new Date().toLocaleTimeString()}.`);
    return [
      summary(TONES[(back ?? trace).outcome], verdict, " ", when),
      h("div", { class: "pair" }, way("The way there", trace), back && way("The way back", back)),
      notes.length > 0 && section("Notes", h("div", { class: "card notes" }, lines(notes))),
    ];
  },
};

function way(title, { packet, outcome, steps, command: advice }) {
  const item = (step) => h("li", { class: step === steps.at(-1) && TONES[outcome] }, linked(step));
  return section(
    title,
    h(
      "div",
      { class: "card way" },
      h("p", { class: "quiet" }, packet.text),
      h("ol", null, steps.map(item)),
      advice && [h("p", { class: "quiet" }, "Try this:"), command(advice)],
    ),
  );
}

/** A step's text, with a link where it first names each of its objects. */
function linked({ text, objects }) {
  const pieces = [text];
  for (const { type, id, name } of objects) {
    const [noun, label] = [`${type.split("_").at(-1).replace("floatingip", "IP")} `, name || id];
    const n = pieces.findIndex((piece) => piece.includes?.(noun + label));
    if (n < 0) continue;
    const at = pieces[n].indexOf(noun + label) + noun.length;
    const href = type === "port" ? `#/ports/${id}` : searchFor(id);
    const [before, after] = [pieces[n].slice(0, at), pieces[n].slice(at + label.length)];
    pieces.splice(n, 1, before, link(href, label), after);
  }
  return pieces;
}
