// How full a segment range is, for the list of ranges and for one range.

import { get, optional, projectNames } from "../api.js";
import { h } from "../dom.js";
import { commaList } from "../links.js";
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

/** Null if their API is off. */
export async function loadRanges() {
  const [answer, usage, projectName] = await Promise.all([
    optional(get("/v2.0/network-segment-ranges", { fields: FIELDS })),
    optional(get("/v2.0/kaon/range-usage")),
    projectNames(),
  ]);
  const ranges = answer?.network_segment_ranges
    .filter((range) => usage?.ranges[range.id])
    .map((range) => named(range, usage.ranges[range.id], projectName));
  return ranges?.map((range) => withUsers(range, ranges, projectName));
}

export function rangesAreOff() {
  return parts.empty("Segment ranges are off", "Turn [kaon] segment_range_api on to see them.");
}

export function rangeTitle(range) {
  return range.name || (range.default ? "Default range" : "Unnamed range");
}

export function holds(range, id) {
  return range.minimum <= id && id <= range.maximum;
}

function named(range, { used: taken, total: size, reserved }, projectName) {
  const title = rangeTitle(range);
  const owner = range.shared ? "Shared" : `For ${projectName(range.project_id)}`;
  const space = [range.network_type, range.physical_network].filter(Boolean).join(" on ");
  const tone = parts.fullness(taken, size);
  return { ...range, title, owner, space, taken, size, reserved, tone, projectName };
}

/** An ID that lies in a project's range is that range's, though a shared one spans it too. */
function withUsers(range, all, projectName) {
  const overlaps = (other) => other.minimum <= range.maximum && range.minimum <= other.maximum;
  const isKeeper = (other) => !other.shared && other.space === range.space && overlaps(other);
  const keepers = range.reserved ? all.filter(isKeeper) : [];
  const own = Object.keys(range.used)
    .map(Number)
    .filter((id) => !keepers.some((keeper) => holds(keeper, id)))
    .sort((a, b) => a - b);
  const users = [...Map.groupBy(own, (id) => range.used[id])]
    .map(([id, ids]) => ({ id, name: projectName(id), ids }))
    .sort((one, other) => other.ids.length - one.ids.length || compare(one.name, other.name));
  return { ...range, keepers, users };
}

export function rangeLink(range, text = range.title, query = {}) {
  return link(address(`segments/${range.id}`, query), text);
}

export function rangeCard(range) {
  // A search for a project finds its line, however small its share.
  const sought = parts.searched(range.users, (user) => [user.name]);
  const listed = [...new Set([...sought, ...range.users])].slice(0, COLOURS);
  const rest = range.users.filter((user) => !listed.includes(user));
  const restTaken = rest.reduce((sum, user) => sum + user.ids.length, 0);
  const pieces = listed.map((user, index) => [user.ids.length, `series-${index}`]);
  const others = rangeLink(range, counted(rest.length, "other project"));
  const share = `${number(range.taken)} of ${number(range.size)} used`;
  return h(
    "section",
    { class: "card range", "data-key": range.id },
    h(
      "div",
      { class: "spread" },
      h("h2", null, rangeLink(range), badge("idle", range.owner)),
      range.tone !== "accent" && badge(range.tone, range.tone === "bad" ? "Full" : "Nearly full"),
    ),
    h(
      "p",
      { class: "spread" },
      quiet(`${range.space}, ${range.minimum}–${range.maximum}`),
      rangeLink(
        range,
        range.size ? `${share} (${percent(range.taken, range.size)})` : "None to give",
      ),
    ),
    parts.meter([...pieces, [restTaken, "idle"]], range.size),
    h(
      "ul",
      null,
      listed.map((user, index) => userLine(range, user, index)),
      rest.length > 0 && line("rest", "idle", others, restTaken),
    ),
    range.reserved > 0 && reservation(range),
  );
}

function reservation({ reserved, keepers }) {
  const first = keepers.slice(0, COLOURS).map((keeper) => rangeLink(keeper));
  const more = keepers.length > COLOURS && ` and ${number(keepers.length - COLOURS)} more`;
  const what = `Not counted: ${counted(reserved, "ID")} reserved for projects, by `;
  return h("p", { class: "quiet" }, what, commaList(first), more, ".");
}

function userLine(range, user, index) {
  const open = (text) => rangeLink(range, text, { search: user.name });
  const content = [open(user.name), " ", quiet(open(few(runs(user.ids), 3)))];
  return line(user.id, `series-${index}`, content, user.ids.length);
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
