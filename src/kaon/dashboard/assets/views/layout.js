// Places the topology in four columns: external networks, gateway paths, routers, their networks.
// The same cloud always gives the same drawing, so an update moves nothing that has not changed.

import { activeShare, nameOf, number } from "../words.js";

export const COLUMN = 290;
export const COLUMNS = 4;
const ROW = 74;
const HEADINGS = ["External networks", "Gateway paths", "Routers", "Networks"];
const LONGEST_LINE = 30;

/** Cytoscape's elements, and the height that they take. */
export function layOut(cloud) {
  const sheet = new Sheet();
  let row = 0;
  if (cloud.routers.length) {
    HEADINGS.forEach((text, column) => sheet.heading(text, column, row));
    row += 0.75;
    for (const router of cloud.routers) row = placeRouter(sheet, router, row) + 0.25;
    row = Math.max(row - 0.25, placeExternals(sheet, cloud.routers));
  }
  if (cloud.lone.length) {
    sheet.heading("Without a router", 0, row);
    row += 0.75;
    cloud.lone.forEach((n, i) => sheet.network(n, i % COLUMNS, row + Math.floor(i / COLUMNS)));
    row += Math.ceil(cloud.lone.length / COLUMNS);
  }
  return { elements: [...sheet.elements.values()], height: (row + 0.25) * ROW };
}

/** Gives the first free row below it. */
function placeRouter(sheet, router, top) {
  const fresh = router.inside.filter((network) => !sheet.has(network.id));
  const right = fresh.length + (router.omitted ? 1 : 0);
  const rows = Math.max(router.paths.length, right, 1);
  const centred = (count, index) => top + (rows - count) / 2 + index;
  const label = [(router.admin_state_up ? "" : "Disabled: ") + nameOf(router)];
  sheet.node(router.id, "router", label, 2, centred(1, 0), router.href);
  router.paths.forEach((path, index) => {
    const tone = path.isDown ? "down" : "up";
    const text = [
      path.next_hop ?? "No next hop",
      [path.state, path.host].filter(Boolean).join(" · "),
    ];
    sheet.node(path.id, `path ${tone}`, text, 1, centred(router.paths.length, index), path.href);
    sheet.edge(path.id, router.id, tone);
    if (path.network) sheet.edge(path.network.id, path.id, tone);
  });
  fresh.forEach((network, index) => sheet.network(network, 3, centred(right, index)));
  for (const network of router.inside) sheet.edge(router.id, network.id, "");
  if (router.omitted) {
    const [id, text] = [`${router.id} more`, `${number(router.omitted)} more`];
    sheet.node(id, "more", [text], 3, centred(right, right - 1), router.href);
    sheet.edge(router.id, id, "");
  }
  return top + rows;
}

/** Each as near as it can be to the middle of its paths. Gives the first free row below them. */
function placeExternals(sheet, routers) {
  const paths = routers.flatMap((router) => router.paths).filter((path) => path.network);
  const wishes = [...Map.groupBy(paths, (path) => path.network)]
    .filter(([network]) => !sheet.has(network.id))
    .map(([network, own]) => [network, own.reduce((s, p) => s + sheet.rowOf(p.id), 0) / own.length])
    .sort(([, one], [, other]) => one - other);
  let free = 0;
  for (const [network, wish] of wishes) {
    const row = Math.max(wish, free);
    sheet.network(network, 0, row);
    free = row + 1;
  }
  return free;
}

function shortened(line) {
  const letters = [...line.replace(/\s+/g, " ")];
  const kept =
    letters.length > LONGEST_LINE ? [...letters.slice(0, LONGEST_LINE - 1), "…"] : letters;
  return kept.join("");
}

class Sheet {
  elements = new Map();

  has(id) {
    return this.elements.has(id);
  }

  rowOf(id) {
    return this.elements.get(id).position.y / ROW - 0.5;
  }

  node(id, classes, lines, column, row, href) {
    const label = lines.map(shortened).join("\n");
    const position = { x: (column + 0.5) * COLUMN, y: (row + 0.5) * ROW };
    this.elements.set(id, { group: "nodes", data: { id, label, href }, classes, position });
  }

  heading(text, column, row) {
    this.node(`heading ${text}`, "heading", [text.toUpperCase()], column, row);
  }

  network(network, column, row) {
    const more = network.cidrs.length > 1 ? ` +${network.cidrs.length - 1}` : "";
    const lines = [(network.cidrs[0] ?? "No subnet") + more, activeShare(network)];
    const classes = network["router:external"] ? "network external" : "network";
    this.node(network.id, classes, lines, column, row, network.href);
    // A label has one style, so the name lies over it as a node of its own.
    this.node(`${network.id} name`, "name", [nameOf(network)], column, row - 0.22);
  }

  edge(source, target, classes) {
    const id = `${source} to ${target}`;
    this.elements.set(id, { group: "edges", data: { id, source, target }, classes });
  }
}
