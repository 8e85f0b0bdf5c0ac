// Routers, their ways out and their networks: as a drawing, and under it as tables.

import { get, isAdmin, projectNames } from "../api.js";
import { h } from "../dom.js";
import { commaList, hostLink, projectLink, searchFor, topologyLink } from "../links.js";
import * as parts from "../parts.js";
import { address, pageNumber } from "../place.js";
import { activeShare, compare, counted, few, nameOf, number } from "../words.js";
import { drawGraph } from "./graph.js";

const { badge, lines, link, quiet, section, table } = parts;

export default {
  title: "Topology",
  seconds: 2,
  controls: () => parts.searchBox("Router or network"),

  async load({ query }) {
    const asked = { search: query.search ?? "", page: pageNumber() };
    const [answer, projectName] = await Promise.all([
      get("/v2.0/kaon/topology", asked),
      isAdmin() && projectNames(),
    ]);
    const owner = projectName && ((item) => projectLink(item.project_id, projectName));
    return { ...arrange(answer), owner, isSearched: Boolean(query.search) };
  },

  render(cloud, { query }) {
    if (!cloud.routers.length && !cloud.lone.length) {
      if (query.search || pageNumber() > 1) {
        return [parts.noMatch("routers or networks"), parts.pager(cloud.pages)];
      }
      const advice = "Networks and routers appear here as soon as they exist. To make a network:";
      return parts.empty("No networks yet", advice, parts.FIRST_NETWORK);
    }
    const paths = cloud.routers.flatMap((router) => router.paths);
    const label = "A drawing of the routers and networks. The tables below say the same.";
    const canvas = h("div", { class: "graph", "data-own": true, role: "img", "aria-label": label });
    return [
      verdict(cloud, paths),
      h("div", { class: "card drawing", "data-key": "drawing" }, canvas),
      parts.pager(cloud.pages),
      paths.length > 0 && section("Gateway paths", pathTable(paths, cloud)),
      cloud.routers.length > 0 && section("Routers", routerTable(cloud)),
      cloud.networks.length > 0 && section("Networks", networkTable(cloud)),
    ];
  },

  draw(main, cloud) {
    const container = main.querySelector(".graph");
    if (container) drawGraph(container, cloud);
  },
};

/** Joins the parts of the answer. The order is by name, so that a failure moves nothing. */
function arrange(answer) {
  const byName = (one, other) => compare(one.name, other.name) || compare(one.id, other.id);
  const networks = new Map(
    Object.entries(answer.networks).map(([id, n]) => [id, describe(n, answer.contents[id])]),
  );
  const known = (ids) => ids.map((id) => networks.get(id)).filter(Boolean);
  const routers = answer.routers.sort(byName).map((router) => {
    const { network_ids: inside, omitted } = answer.interfaces[router.id];
    const paths = router.gateway_paths.map((path) => ({
      ...path,
      id: `${path.port_id} ${path.next_hop}`,
      router,
      network: networks.get(path.network_id),
      isDown: path.status !== "ACTIVE",
      state: stateOf(path),
      // The gateway's port is not the project's to see.
      href: isAdmin() ? `#/ports/${path.port_id}` : undefined,
    }));
    const href = address("topology", { search: router.id });
    return { ...router, paths, inside: known(inside), omitted, href };
  });
  const lone = known(answer.lone_network_ids);
  return { ...answer, routers, lone, networks: [...networks.values()].sort(byName) };
}

function describe(network, contents) {
  const [type, tag] = [network["provider:network_type"], network["provider:segmentation_id"]];
  const guestTags = (network.qinq && "QinQ") || (network.vlan_transparent && "transparent");
  const single = [type, tag, guestTags].filter(Boolean).join(" ");
  return {
    ...network,
    ...contents,
    segment: network.segments ? counted(network.segments.length, "segment") : single,
    href: address("ports", { network_id: network.id }),
  };
}

function stateOf(path) {
  if (path.status === "ACTIVE") return path.bfd_status ? "BFD up" : "Up, no BFD";
  return path.bfd_status ? "BFD down" : "Down";
}

function verdict(cloud, paths) {
  const down = paths.filter((path) => path.isDown).length;
  const isPart = cloud.routers.length < cloud.router_total;
  const all = `${counted(paths.length, "gateway path")}${isPart ? " on this page" : ""}`;
  const state = down
    ? `${number(down)} of ${all} ${down === 1 ? "is" : "are"} down.`
    : `${all} up.`;
  const { lone_network_total: lone, troubled_router_total: troubled } = cloud;
  const here = cloud.routers.filter((router) => router.paths.some((path) => path.isDown)).length;
  const elsewhere = troubled > here && [
    ` In all, ${counted(troubled, "router")} ${troubled === 1 ? "has" : "have"} a path down. `,
    (pageNumber() > 1 || cloud.isSearched) && link("#/topology", "See the first page."),
  ];
  const size = [
    isPart ? `${counted(cloud.router_total, "router")}, those in trouble first.` : "",
    lone ? `${counted(lone, "network")} without a router.` : "",
  ];
  const tone = down ? "bad" : elsewhere ? "warn" : paths.length ? "good" : "idle";
  const none = `No gateways${isPart ? " on this page" : ""}.`;
  return parts.summary(tone, paths.length ? state : none, elsewhere, " ", quiet(size.join(" ")));
}

function networkLink(network) {
  return network ? link(network.href, nameOf(network)) : quiet("Not yours to see");
}

function pathTable(paths, { owner, dead_hosts: dead }) {
  const backups = (path) => path.hosts.filter((host) => host !== path.host);
  const backup = (host) => [hostLink(host), dead.includes(host) && [" ", badge("bad", "Dead")]];
  const nextHop = (path) => path.next_hop ?? "None";
  return table(paths, (path) => path.id, {
    Router: (path) => lines([topologyLink(path.router), owner && quiet("of ", owner(path.router))]),
    Network: (path) => networkLink(path.network),
    "Next hop": (path) => [
      path.href ? link(path.href, nextHop(path)) : nextHop(path),
      !path.default_route && h("div", { class: "quiet" }, "No default route"),
    ],
    Host:
      isAdmin() &&
      ((path) =>
        lines([
          path.host ? hostLink(path.host) : "None",
          quiet(
            backups(path).length
              ? ["Backup: ", commaList(backups(path).map(backup))]
              : "No backup",
          ),
        ])),
    State: (path) => [badge(path.isDown ? "bad" : "good", path.state), " ", path.reason],
  });
}

function routerTable({ routers, owner }) {
  const zones = (router) => router.availability_zones ?? [];
  const hints = (router) => router.availability_zone_hints ?? [];
  return table(routers, (router) => router.id, {
    Router: (router) => [
      link(searchFor(router.id), nameOf(router)),
      !router.admin_state_up && [" ", badge("warn", "Disabled")],
    ],
    Project: owner,
    Networks: (router) => [
      commaList(router.inside.map(networkLink)),
      router.omitted > 0 && [" and ", link(router.href, `${number(router.omitted)} more`)],
      router.inside.length === 0 && quiet("None"),
    ],
    Zones:
      routers.some((router) => zones(router).length + hints(router).length > 0) &&
      ((router) => [
        zones(router).join(", ") || quiet("None"),
        hints(router).length > 0 && quiet(` (keeps to ${hints(router).join(", ")})`),
      ]),
  });
}

function networkTable({ networks, owner }) {
  return table(networks, (network) => network.id, {
    Network: (network) => [networkLink(network), network["router:external"] && quiet(" external")],
    Project: owner,
    Subnets: (network) =>
      network.cidrs.length ? link(searchFor(network.id), few(network.cidrs, 3)) : quiet("None"),
    Segment: isAdmin() && ((network) => network.segment),
    Ports: (network) => link(network.href, activeShare(network)),
  });
}
