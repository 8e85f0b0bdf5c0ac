// How full each segment range is, and which projects use it.

import { session } from "../api.js";
import { h } from "../dom.js";
import * as parts from "../parts.js";
import { compare } from "../words.js";
import oneRange from "./range.js";
import { holds, loadRanges, rangeCard, rangeLink, rangesAreOff } from "./range-card.js";

const TONES = ["bad", "warn", "accent"];
const CREATE = "openstack network segment range create";

export default {
  title: "Segments",
  seconds: 5,
  forAdmins: "It shows which projects use the VLAN and tunnel IDs of each range.",
  controls: () => parts.searchBox("Range, project, physnet or ID"),
  one: oneRange,
  load: loadRanges,

  render(ranges, { query }) {
    if (!ranges) return rangesAreOff();
    if (!ranges.length) {
      const advice = "A range says which IDs new networks may take. To make one:";
      const line = `${CREATE} tunnels --shared --network-type geneve --minimum 1 --maximum 1000`;
      return parts.empty("No ranges yet", advice, line);
    }
    ranges.sort(inOrder);
    const id = /^\s*\d+\s*$/.test(query.search ?? "") ? Number(query.search) : NaN;
    const byText = new Set(parts.searched(ranges, textsOf));
    const found = ranges.filter((range) => byText.has(range) || holds(range, id));
    const cards = (some) => h("div", { class: "pair" }, some.map(rangeCard));
    return [
      verdict(ranges),
      found.length ? parts.paged(found, cards) : parts.noMatch("ranges"),
      ranges.every((range) => range.default && !range.taken) && firstSteps(ranges[0]),
    ];
  },
};

function inOrder(a, b) {
  const tighter = TONES.indexOf(a.tone) - TONES.indexOf(b.tone);
  return tighter || a.shared - b.shared || compare(a.space, b.space) || a.minimum - b.minimum;
}

function textsOf({ id, title, owner, space, users }) {
  return [id, title, owner, space, ...users.map((user) => user.name)];
}

function verdict(ranges) {
  const tight = ranges.filter((range) => range.tone !== "accent");
  const words = parts.fullnessInWords(tight.length, ranges.length, "range");
  if (!tight.length) return parts.summary("good", words);
  const [fullest] = tight.toSorted((a, b) => a.size - a.taken - (b.size - b.taken));
  const name = rangeLink(fullest, `${fullest.title} (${fullest.space})`);
  return parts.summary(fullest.tone, words, " The tightest is ", name, ".");
}

function firstSteps({ network_type: type, physical_network: physnet, minimum, maximum }) {
  const advice = "Each new network takes an ID from a range. To keep some for your project alone:";
  const line = [
    `${CREATE} own --private --project ${session.caller.project_id} --network-type ${type}`,
    physnet && `--physical-network='${physnet.replaceAll("'", "'\\''")}'`,
    `--minimum ${minimum} --maximum ${Math.min(minimum + 9, maximum)}`,
  ];
  return parts.empty("No ID is in use yet", advice, line.filter(Boolean).join(" "));
}
