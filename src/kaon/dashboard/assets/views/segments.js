// How full each segment range is, and which projects use it.

import { get, optional, projectNames } from "../api.js";
import { h } from "../dom.js";
import * as parts from "../parts.js";
import { address } from "../place.js";
import { compare, counted, few, number, percent } from "../words.js";

const { badge, link, quiet } = parts;
// Not `available`, which would list the free IDs one by one.
const FIELDS = [
  ...["id", "name", "default", "shared", "project_id", "network_type", "physical_network"],
  ...["minimum", "maximum", "used"],
];
// How many projects of a range get a line and a colour of their own.
const COLOURS = 5;

export default {
  title: "Segments",
  seconds: 5,
  forAdmins: "It shows which projects use the VLAN and tunnel IDs of each range.",
  controls: () => parts.searchBox("Range, project or physnet"),

  async load() {
    const [answer, projectName] = await Promise.all([
      optional(get("/v2.0/network-segment-ranges", { fields: FIELDS })),
      projectNames(),
    ]);
    return answer?.network_segment_ranges.map((range) => describe(range, projectName));
  },

  render(ranges) {
    if (!ranges) {
      return parts.empty("Segment ranges are off", "Turn [kaon] segment_range_api on to see them.");
    }
    if (!ranges.length) {
      const line = "openstack network segment range create --shared --network-type geneve \\\n";
      const advice = "A range says which IDs new networks may take.";
      return parts.empty("No ranges yet", advice, `${line}    --minimum 1 --maximum 1000 tunnels`);
    }
    ranges.sort(
      (a, b) => a.shared - b.shared || compare(a.space, b.space) || a.minimum - b.minimum,
    );
    const found = parts.searched(ranges, (range) => [
      ...range.texts,
      ...range.users.map((u) => u.name),
    ]);
    const cards = (some) => h("div", { class: "pair" }, some.map(card));
    const tight = ranges.filter((range) => range.tone !== "accent").length;
    return [
      parts.fullnessSummary(tight, ranges.length, "range"),
      found.length ? parts.paged(found, cards) : parts.noMatch("ranges"),
    ];
  },
};

function describe(range, projectName) {
  const users = [...Map.groupBy(Object.keys(range.used), (id) => range.used[id])]
    .map(([id, ids]) => ({ id, name: projectName(id), ids: ids.map(Number).sort((a, b) => a - b) }))
    .sort((one, other) => other.ids.length - one.ids.length || compare(one.name, other.name));
  const title = range.name || (range.default ? "Default range" : "Unnamed range");
  const owner = range.shared ? "Shared" : `For ${projectName(range.project_id)}`;
  const space = [range.network_type, range.physical_network].filter(Boolean).join(" on ");
  const [taken, size] = [Object.keys(range.used).length, range.maximum - range.minimum + 1];
  const [texts, tone] = [[range.id, title, owner, space], parts.fullness(taken, size)];
  return { ...range, users, title, owner, space, taken, size, texts, tone };
}

function card(range) {
  // A search for a project finds its line, however small its share.
  const sought = parts.searched(range.users, (user) => [user.name]);
  const named = [...new Set([...sought, ...range.users])].slice(0, COLOURS);
  const rest = range.taken - named.reduce((sum, user) => sum + user.ids.length, 0);
  const pieces = named.map((user, index) => [user.ids.length, `series-${index}`]);
  const others = counted(range.users.length - named.length, "other project");
  return h(
    "section",
    { class: "card range", "data-key": range.id },
    h(
      "div",
      { class: "spread" },
      h("h2", null, range.title, badge("idle", range.owner)),
      range.tone !== "accent" && badge(range.tone, range.tone === "bad" ? "Full" : "Nearly full"),
    ),
    h(
      "p",
      { class: "spread" },
      quiet(`${range.space}, ${range.minimum}–${range.maximum}`),
      `${number(range.taken)} of ${number(range.size)} used (${percent(range.taken, range.size)})`,
    ),
    parts.meter([...pieces, [rest, "idle"]], range.size),
    h("ul", null, named.map(userLine), rest > 0 && line("rest", "idle", others, rest)),
  );
}

function userLine(user, index) {
  const name = link(address("ports", { project_id: user.id, group_by: "network_id" }), user.name);
  return line(
    user.id,
    `series-${index}`,
    [name, " ", quiet(few(runs(user.ids), 3))],
    user.ids.length,
  );
}

function line(key, colour, content, amount) {
  const who = h("span", null, h("span", { class: `swatch ${colour}` }), content);
  return h("li", { class: "spread", "data-key": key }, who, counted(amount, "ID"));
}

/** 1, 2, 3 and 7 are "1–3" and "7". */
function runs(sorted) {
  const found = [];
  for (const id of sorted) {
    if (found.at(-1)?.last === id - 1) found.at(-1).last = id;
    else found.push({ first: id, last: id });
  }
  return found.map(({ first, last }) => (first === last ? `${first}` : `${first}–${last}`));
}
