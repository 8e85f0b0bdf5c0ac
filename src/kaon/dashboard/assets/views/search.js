// One box that finds anything. A whole ID also shows its object.

import { get, isAdmin, knownProjects, projectNames } from "../api.js";
import { h } from "../dom.js";
import * as links from "../links.js";
import * as parts from "../parts.js";
import { amended, pageNumber } from "../place.js";
import { counted, number } from "../words.js";
import { kindName, objectSection } from "./object.js";
import { portTable } from "./port-table.js";
import { rangeLink, rangeTitle } from "./range-card.js";

const { badge, link, quiet, section } = parts;
// These come first. Any other kind follows.
const ORDER = ["port", "floatingip", "router", "network", "subnet"];

// The kinds that have a view of their own.
const HOMES = {
  agent: (agent) => links.hostLink(agent.host),
  network_segment_range: (range) => rangeLink(range, rangeTitle(range)),
  floatingip: (ip) => link(links.searchFor(ip.id), ip.floating_ip_address),
};

export default {
  title: "Search",
  seconds: 10,
  controls: () => parts.searchBox("Name, ID, address or MAC"),

  async load({ query }) {
    const search = query.search?.trim();
    if (!search) return null;
    const asked = { search, ...(query.type && { type: query.type, page: pageNumber() }) };
    const asking = [get("/v2.0/kaon/search", asked), knownProjects(), projectNames()];
    const [answer, known, projectName] = await Promise.all(asking);
    const isSought = ([id, name]) => id === search || parts.searched([name], (n) => [n]).length;
    const projects = query.type ? [] : [...known].filter(isSought).map(([id]) => id);
    return { ...answer, projects, projectName };
  },

  draw(main, answer) {
    if (!answer && document.activeElement === main) main.querySelector("[type=search]").focus();
  },

  render(answer, { query }) {
    if (!answer) return parts.empty("Find anything", whatItFinds());
    const { object, projects, projectName, page_size: size } = answer;
    const rank = ([type]) => (ORDER.includes(type) ? ORDER.indexOf(type) : ORDER.length);
    const kinds = Object.entries(answer.found).sort((one, other) => rank(one) - rank(other));
    const total = kinds.reduce((sum, [, found]) => sum + found.total, projects.length);
    const pager = query.type && parts.pager(Math.ceil(total / size));
    if (!total) return parts.empty("Nothing matches", whatItFinds());
    // A port's row says more than its fields do.
    const isShownWhole = ([type, found]) =>
      type === object?.type && type !== "port" && found.total === 1;
    const everything = link(amended({ type: undefined }), "Show every kind");
    return [
      h(
        "div",
        { class: "chips" },
        h("p", { role: "status" }, counted(total, "result")),
        query.type && everything,
      ),
      object && object.type !== "port" && objectSection(object, projectName),
      kinds.filter((kind) => !isShownWhole(kind)).map((kind) => kindSection(kind, answer, query)),
      object?.type === "port" && objectSection(object, projectName),
      projects.length > 0 && section("Projects", projectTable(projects, projectName)),
      pager,
    ];
  },
};

function whatItFinds() {
  const more = isAdmin() ? ", a MAC, or a VLAN or tunnel ID" : " or a MAC";
  return `Type a part of a name, the first 8 digits of an ID, an address${more}. An address may be fixed, floating or paired, or lie in a subnet.`;
}

function kindSection([type, found], answer, query) {
  const hasMore = !query.type && found.total > answer.page_size;
  return section(
    kindName(type, true),
    type === "port" ? portTable(found) : objectTable(type, found.objects, answer.projectName),
    hasMore && h("p", null, link(amended({ type }), `Show all ${number(found.total)}`)),
  );
}

function objectTable(type, objects, projectName) {
  const isOwned = objects.some((item) => item.project_id);
  return parts.table(objects, (item) => item.id, {
    Name: HOMES[type] ?? links.objectLink,
    About: objects.some((item) => about(item).length) && ((item) => links.commaList(about(item))),
    Project:
      isOwned && ((item) => links.projectLink(item.project_id, projectName) || quiet("None")),
  });
}

/** What tells it from others of its kind. */
function about(item) {
  const of = (name) => item[name] ?? item[`provider:${name}`];
  const ids = item.minimum ? `${item.minimum}–${item.maximum}` : of("segmentation_id");
  const physnet = of("physical_network") && `on ${of("physical_network")}`;
  const down = item.gateway_paths?.filter((path) => path.reason).length;
  return [
    item.cidr,
    [of("network_type"), ids, physnet].filter(Boolean).join(" "),
    item.network_id && link(links.searchFor(item.network_id), "its network"),
    item.port_id &&
      link(
        `#/ports/${item.port_id}`,
        item.fixed_ip_address ? `leads to ${item.fixed_ip_address}` : "its port",
      ),
    item.status_reason,
    item.agent_type && [item.agent_type, !item.alive && [" ", badge("bad", "Dead")]],
    item.gateway_paths && counted(item.gateway_paths.length, "gateway path"),
    down > 0 && badge("bad", `${number(down)} down`),
  ].filter(Boolean);
}

function projectTable(ids, projectName) {
  return parts.table(ids, String, {
    Name: (id) => links.projectLink(id, projectName),
    Ports: (id) => links.portsLink({ project_id: id, group_by: "network_id" }, "Its ports"),
  });
}
