// Draws the topology with Cytoscape. It fits the page's width, and the page does the scrolling.

import cytoscape from "../cytoscape/cytoscape.esm.min.mjs";
import { COLUMN, COLUMNS, layOut } from "./layout.js";

// The one drawing that there is: `{cy, height, content}`.
let drawing;

const resizes = new ResizeObserver(() => fit());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () =>
  drawing?.cy.style(style()),
);

export function drawGraph(container, cloud) {
  if (drawing?.cy.container() !== container) begin(container);
  const { elements, height } = layOut(cloud);
  const content = JSON.stringify(elements);
  if (content === drawing.content) return;
  Object.assign(drawing, { height, content });
  const { cy } = drawing;
  cy.batch(() => {
    cy.elements().remove();
    cy.add(elements);
  });
  fit();
}

function begin(container) {
  resizes.disconnect();
  drawing?.cy.destroy();
  const cy = cytoscape({
    container,
    style: style(),
    userZoomingEnabled: false,
    userPanningEnabled: false,
    boxSelectionEnabled: false,
    autoungrabify: true,
    autounselectify: true,
  });
  cy.on("tap", "node[href]", ({ target }) => location.assign(target.data("href")));
  cy.on("mouseover mouseout", "node[href]", ({ type, target }) => {
    container.classList.toggle("pointing", type === "mouseover");
    target.union(target.connectedEdges()).toggleClass("near", type === "mouseover");
  });
  // Cytoscape would keep a swipe that starts on a box. A tap still reaches it, as a click.
  const keepFromCytoscape = (event) => event.stopPropagation();
  container.addEventListener("touchstart", keepFromCytoscape, { capture: true, passive: true });
  drawing = { cy };
  resizes.observe(container.parentElement);
}

function fit() {
  const { cy, height } = drawing;
  const container = cy.container();
  if (!container.isConnected) return;
  const zoom = container.clientWidth / (COLUMNS * COLUMN);
  container.style.height = `${Math.ceil(height * zoom)}px`;
  cy.resize();
  cy.viewport({ zoom, pan: { x: 0, y: 0 } });
}

function style() {
  const page = getComputedStyle(document.body);
  const colour = (name) => page.getPropertyValue(`--${name}`).trim();
  const tinted = (name) => ({
    "background-color": colour(`${name}-tint`),
    "border-color": colour(name),
  });
  return Object.entries({
    core: { "active-bg-opacity": 0 },
    node: {
      shape: "round-rectangle",
      width: 210,
      height: 64,
      "background-color": colour("page"),
      "border-color": colour("edge"),
      "border-width": 1,
      "overlay-opacity": 0,
      label: "data(label)",
      color: colour("text"),
      "font-family": page.fontFamily.replaceAll('"', ""),
      "font-size": 13,
      "line-height": 1.3,
      "text-wrap": "wrap",
      "text-valign": "center",
    },
    "node.heading, node.name": {
      height: 16,
      "background-opacity": 0,
      "border-width": 0,
      "font-weight": 600,
      events: "no",
    },
    "node.name, node.router": { "text-wrap": "ellipsis", "text-max-width": 190 },
    "node.heading": { color: colour("quiet"), "font-size": 11 },
    "node.network": { color: colour("quiet"), "font-size": 12, "text-margin-y": 9 },
    "node.external": { "background-color": colour("idle-tint") },
    "node.router": { ...tinted("accent"), height: 48, "font-size": 14, "font-weight": 600 },
    "node.more": { height: 36, "border-style": "dashed", color: colour("quiet") },
    "node.path": { height: 48, "corner-radius": 24 },
    "node.up": tinted("good"),
    "node.down": { ...tinted("bad"), color: colour("bad"), "border-width": 2, "font-weight": 600 },
    edge: {
      width: 1.5,
      "line-color": colour("edge"),
      "overlay-opacity": 0,
      "curve-style": "straight",
      "source-endpoint": "50% 0%",
      "target-endpoint": "-50% 0%",
    },
    "edge.up": { "line-color": colour("good"), width: 2 },
    "edge.down": { "line-color": colour("bad"), width: 2.5, "line-style": "dashed" },
    "node.near": {
      "underlay-color": colour("accent"),
      "underlay-opacity": 0.15,
      "underlay-padding": 4,
    },
    "edge.near": { width: 4 },
  }).map(([selector, rules]) => ({ selector, style: rules }));
}
