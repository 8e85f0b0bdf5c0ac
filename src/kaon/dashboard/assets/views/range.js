// One segment range: each ID in use, with its network and project.

import { get } from "../api.js";
import { portsLink, projectLink, searchFor, topologyLink } from "../links.js";
import * as parts from "../parts.js";
import { holds, loadRanges, rangeCard, rangeLink, rangesAreOff } from "./range-card.js";

const { link, quiet } = parts;

export default {
  title: "Range",
  seconds: 5,
  forAdmins: "It shows the network and the project of each ID of a range.",
  controls: () => parts.searchBox("ID or project"),

  async load({ id }) {
    const ranges = await loadRanges();
    const range = ranges?.find((each) => each.id === id);
    if (!range) return { ranges };
    const all = Object.entries(range.used)
      .map(([number, projectId]) => ({ number: Number(number), projectId }))
      .sort((one, other) => one.number - other.number);
    const textsOf = (use) => [String(use.number), range.projectName(use.projectId)];
    const found = parts.searched(all, textsOf);
    return { ranges, range, all, found, networks: await networksAt(range, parts.onPage(found)) };
  },

  render({ ranges, range, all, found, networks }) {
    if (!ranges) return rangesAreOff();
    if (!range) return parts.empty("There is no such range", link("#/segments", "See all ranges"));
    const rows = (uses) => idTable(range, uses, networks);
    if (found.length) return [rangeCard(range), parts.paged(found, rows)];
    const unused = parts.empty("No ID is in use", "A new network takes the lowest that is free.");
    return [rangeCard(range), all.length ? parts.noMatch("IDs") : unused];
  },
};

/** By ID, its segment and that one's network. */
async function networksAt(range, uses) {
  if (!uses.length) return new Map();
  const { segments } = await get("/v2.0/segments", {
    network_type: range.network_type,
    ...(range.physical_network && { physical_network: range.physical_network }),
    segmentation_id: uses.map((use) => use.number),
    fields: ["id", "network_id", "segmentation_id"],
  });
  if (!segments.length) return new Map();
  const asked = { id: segments.map((segment) => segment.network_id), fields: ["id", "name"] };
  const known = new Map((await get("/v2.0/networks", asked)).networks.map((n) => [n.id, n]));
  const entry = ({ id, network_id: networkId, segmentation_id: number }) => [
    number,
    { segmentId: id, ...(known.get(networkId) ?? { id: networkId }) },
  ];
  return new Map(segments.map(entry));
}

function idTable(range, uses, networks) {
  const ofNetwork = (cell) => (use) =>
    networks.has(use.number) ? cell(networks.get(use.number), use) : quiet("Not known");
  const keeper = ({ number }) => range.keepers.find((each) => holds(each, number));
  return parts.table(uses, (use) => use.number, {
    ID: (use) => [
      link(searchFor(networks.get(use.number)?.segmentId ?? use.number), String(use.number)),
      keeper(use) && quiet(" of ", rangeLink(keeper(use))),
    ],
    Network: ofNetwork(topologyLink),
    Project: (use) => projectLink(use.projectId, range.projectName),
    Ports: ofNetwork((network) => portsLink({ network_id: network.id }, "Its ports")),
  });
}
