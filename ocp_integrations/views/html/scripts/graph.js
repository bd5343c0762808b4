// Draws a run's graph. Positions and routes come with the page.

import { html, svg, whenWidthChanges } from "./dom.js";
import { counted, joined, money, shortened, stepName, usdOf, whole } from "./format.js";
import { mostWasteful } from "./inspector.js";
import { button, card, note, toneOf } from "./widgets.js";

const EDGE_KINDS = new Map([
  ["dep", "then"],
  ["handoff", "handoff"],
  ["spawn", "starts inside"],
  ["launch", "launches"],
  ["other", "related"],
  ["artifact", "passes a file"],
  ["repair", "sent back"],
  ["unused repair", "can send back"],
  ["retry", "retried"],
]);
const COUNTED_EDGES = ["repair", "retry", "handoff"];
const CANVAS_HEIGHT = 560;
const SCALES = { leastFitted: 0.2, legible: 0.7, most: 2, step: 1.5 };
const CORNER_RADIUS = 9;
const MOST_PIPS = 6;

function towards([x, y], [toX, toY], distance) {
  const length = Math.hypot(toX - x, toY - y) || 1;
  const share = Math.min(distance / length, 0.5);
  return [x + (toX - x) * share, y + (toY - y) * share];
}

function wire(kind, points, ...extras) {
  const [before, tip] = points.slice(-2);
  const corner = (point, index) =>
    `L${towards(point, points[index], CORNER_RADIUS)}Q${point} ${towards(point, points[index + 2], CORNER_RADIUS)}`;
  const line = `M${points[0]}${points.slice(1, -1).map(corner).join("")}L${towards(tip, before, 4)}`;
  const degrees = (Math.atan2(tip[1] - before[1], tip[0] - before[0]) * 180) / Math.PI;
  const head = { class: "head", d: "M0 0L-8 4V-4Z", transform: `translate(${tip}) rotate(${degrees})` };
  return svg("g", { class: "edge", "data-kind": kind }, svg("path", { d: line }), svg("path", head), extras);
}

function graphEdge({ kind, source, target, count }, { points, label }) {
  const words = EDGE_KINDS.get(kind) + (COUNTED_EDGES.includes(kind) && count > 1 ? ` ×${whole(count)}` : "");
  const text = label && svg("text", { x: label[0], y: label[1] + 4 }, words);
  return wire(kind, points, text, svg("title", {}, `${source} → ${target}: ${words}`));
}

// One pip an attempt; where they would not fit, one bar split by outcome.
function pips(attempts, room) {
  const pip = (status, x, width) =>
    svg("rect", { class: "pip", "data-tone": toneOf(status), x, width, height: 8, rx: 2 });
  if (attempts.length <= MOST_PIPS) return attempts.map(({ status }, index) => pip(status, index * 10, 8));
  let x = 0;
  return [...Map.groupBy(attempts, ({ status }) => status)].map(([status, alike]) => {
    const width = Math.max(2, (room * alike.length) / attempts.length);
    x += width;
    return pip(status, x - width, width);
  });
}

function graphNode(node, [x, y], [width, height], step, attempts, choose) {
  const models = [...new Set(attempts.map(({ model }) => model).filter(Boolean))].join(", ");
  const idle = node.blocked ? "waits for a person" : "did not run";
  const many = attempts.length > MOST_PIPS && `×${whole(attempts.length)}`;
  const detail = attempts.length ? joined(many, models) : idle;
  const price = step ? money(step.cost) : "";
  return svg(
    "g",
    {
      class: `node ${node.gate ? "gate" : ""} ${attempts.length ? "" : "idle"}`,
      transform: `translate(${x},${y})`,
      on: { click: () => attempts.length && choose(mostWasteful(attempts)) },
    },
    svg(
      "title",
      {},
      joined(node.id, node.gate && "gate", counted(attempts.length, "attempt"), models, price),
    ),
    svg("rect", { class: "box", width, height, rx: 10 }),
    // The inner svg cuts off text in wide letters at the box's edge.
    svg(
      "svg",
      { width: width - 6, height },
      svg("text", { class: "name", x: 12, y: 22 }, stepName(node.id, 17)),
      svg("text", { x: 12, y: 39 }, shortened(detail, 21)),
    ),
    svg("g", { transform: `translate(12,${height - 19})` }, pips(attempts, 50)),
    svg(
      "text",
      {
        class: step && usdOf(step.cost) != null ? "price" : "",
        x: width - 12,
        y: height - 11,
        "text-anchor": "end",
      },
      price,
    ),
  );
}

function graphLegend(graph) {
  const kinds = new Set(graph.edges.map(({ kind }) => kind));
  const sample = (shape, words) => html("span", {}, svg("svg", { width: 28, height: 14 }, shape), words);
  const gate = svg(
    "g",
    { class: "node gate" },
    svg("rect", { class: "box", x: 5, y: 1, width: 22, height: 12, rx: 4 }),
  );
  const wires = [...EDGE_KINDS].filter(([kind]) => kinds.has(kind));
  return html(
    "div",
    { class: "legend" },
    wires.map(([kind, words]) =>
      sample(
        wire(kind, [
          [0, 7],
          [28, 7],
        ]),
        words,
      ),
    ),
    graph.nodes.some((node) => node.gate) && sample(gate, "gate"),
  );
}

function graphDrawing({ graph, steps, attempts }, selection) {
  const { layout } = graph;
  const attemptsAt = Map.groupBy(attempts, ({ node }) => node);
  const stepAt = new Map(steps.map((step) => [step.node, step]));
  const nodes = graph.nodes.map((node, index) =>
    graphNode(
      node,
      layout.nodes[index],
      layout.nodeSize,
      stepAt.get(node.id),
      attemptsAt.get(node.id) ?? [],
      selection.choose,
    ),
  );
  selection.watch((attempt) => {
    for (const [index, box] of nodes.entries())
      box.classList.toggle("lit", graph.nodes[index].id === attempt?.node);
  });
  const edges = graph.edges.map((edge, index) => graphEdge(edge, layout.edges[index]));
  const inWords = graph.edges.map(
    ({ source, kind, target }) => `${source} ${EDGE_KINDS.get(kind)} ${target}`,
  );
  const attributes = { class: "graph", role: "img", "aria-label": inWords.join("; ") || "Steps" };
  return svg("svg", { ...attributes, viewBox: `0 0 ${layout.size.join(" ")}` }, edges, nodes);
}

// A drawing is shown whole. One that would be too small to read opens zoomed in on its first step.
function graphCanvas(drawing, { size: [width, height], nodes: [first] }) {
  const canvas = html(
    "div",
    { class: "canvas scroll", tabindex: 0, role: "group", "aria-label": "Graph" },
    drawing,
  );
  canvas.style.maxHeight = `${CANVAS_HEIGHT}px`;
  let scale = 1;
  const fitted = () => Math.min(1, canvas.offsetWidth / width, CANVAS_HEIGHT / height);
  const centre = () => [
    (canvas.scrollLeft + canvas.clientWidth / 2) / scale,
    (canvas.scrollTop + canvas.clientHeight / 2) / scale,
  ];
  const zoomTo = (wanted, [x, y] = centre()) => {
    scale = Math.max(fitted(), Math.min(SCALES.most, wanted));
    drawing.style.width = `${Math.floor(width * scale)}px`;
    canvas.scrollTo(x * scale - canvas.clientWidth / 2, y * scale - canvas.clientHeight / 2);
  };
  whenWidthChanges(
    canvas,
    () => drawing.style.width || zoomTo(fitted() < SCALES.leastFitted ? SCALES.legible : 0, first),
  );
  const zoom = html(
    "div",
    { class: "controls" },
    button("−", () => zoomTo(scale / SCALES.step), { "aria-label": "Zoom out" }),
    button("Fit", () => zoomTo(0)),
    button("+", () => zoomTo(scale * SCALES.step), { "aria-label": "Zoom in" }),
  );
  return { canvas, zoom };
}

export function graphCard(details, selection) {
  const { layout, nodesLeftOut, edgesLeftOut } = details.graph;
  if (!layout) {
    const install = html("code", {}, "pip install 'ocp-integrations[view]'");
    return card(
      "graph",
      "Graph",
      null,
      note("To draw the graph, run ", install, " and write the page again."),
    );
  }
  const { canvas, zoom } = graphCanvas(graphDrawing(details, selection), layout);
  const key = graphLegend(details.graph);
  key.append(zoom);
  const omission = note(
    `Too large to draw whole: ${counted(nodesLeftOut, "step")} and ${counted(edgesLeftOut, "connection")} are left out. `,
    "The costliest and the best connected steps are drawn; the timeline and the tables have them all.",
  );
  return card("graph", "Graph", key, canvas, nodesLeftOut + edgesLeftOut > 0 && omission);
}
