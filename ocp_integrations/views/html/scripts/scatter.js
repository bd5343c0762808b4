// Configurations as points: acceptance, with its interval, against the mean cost of a run.

import { html, largest, svg, whenWidthChanges } from "./dom.js";
import { axisDollars, isPartial, joined, money, multiples, percent, roundStep, usdOf } from "./format.js";

const PLOT = { height: 280, left: 56, right: 24, top: 16, bottom: 44 };
const MOST_NUMBERED = 30;
const CAPTION = { gap: 19, width: 118, height: 32 };

// Costs that span more than a factor of 30 get a logarithmic axis.
function costAxis(costs, width) {
  const [least, most] = [Math.min(...costs), largest(costs)];
  if (least > 0 && most / least > 30) {
    const [low, high] = [Math.floor(Math.log10(least)), Math.ceil(Math.log10(most))];
    const ticks = multiples(1, high - low).map((power) => 10 ** (low + power));
    return { ticks, share: (usd) => (Math.log10(usd) - low) / (high - low), suffix: " (log scale)" };
  }
  const step = roundStep((most || 1) / Math.min(7, width / 110));
  const end = (Math.floor(most / step) + 1) * step;
  return { ticks: multiples(step, end), share: (usd) => usd / end, suffix: "" };
}

function gridOf(axis, { x, y, width }) {
  const across = multiples(0.25, 1).map((rate) => [
    svg("line", { class: "rule", x1: PLOT.left, x2: width - PLOT.right, y1: y(rate), y2: y(rate) }),
    svg("text", { x: PLOT.left - 10, y: y(rate) + 4, "text-anchor": "end" }, percent(rate)),
  ]);
  const along = axis.ticks.map((usd) =>
    svg("text", { x: x(usd), y: y(0) + 20, "text-anchor": "middle" }, axisDollars(usd)),
  );
  const title = (text, transform) => svg("text", { transform, "text-anchor": "middle" }, text);
  return svg(
    "g",
    {},
    across,
    along,
    title(`Mean cost of a run${axis.suffix}`, `translate(${width / 2},${PLOT.height - 4})`),
    title("Accepted", `translate(11,${y(0.5)}) rotate(-90)`),
  );
}

function pointOf(row, { x, y }, numbered, choose) {
  const [cx, cy] = [x(usdOf(row.mean)), y(row.rate)];
  const summary = joined(
    `${row.pool.number}. ${row.pool.name}`,
    `${percent(row.rate)} accepted`,
    `${money(row.mean)} a run`,
  );
  return svg(
    "g",
    {
      class: `point ${isPartial(row.mean) ? "partial" : ""}`,
      "data-tone": row.tone,
      on: { click: () => choose(row) },
    },
    svg("title", {}, summary),
    svg("line", { x1: cx, x2: cx, y1: y(row.interval[0]), y2: y(row.interval[1]) }),
    svg("circle", { cx, cy, r: numbered ? 12 : 5 }),
    numbered && svg("text", { x: cx, y: cy + 4 }, row.pool.number),
  );
}

// Each point's cost per accepted run, on whichever side covers no other point or caption.
function captionsOf(rows, { x, y, width }) {
  const centres = rows.map((row) => [x(usdOf(row.mean)), y(row.rate)]);
  const taken = centres.map(([cx, cy]) => ({ left: cx - 14, right: cx + 14, cy }));
  const isFree = ({ left, right, cy }) =>
    left > PLOT.left &&
    right < width &&
    taken.every((box) => box.right < left || box.left > right || Math.abs(box.cy - cy) > CAPTION.height);
  return rows.map((row, index) => {
    const [cx, cy] = centres[index];
    const sides = [
      { left: cx + CAPTION.gap, right: cx + CAPTION.width, cy, at: cx + CAPTION.gap, anchor: "start" },
      { left: cx - CAPTION.width, right: cx - CAPTION.gap, cy, at: cx - CAPTION.gap, anchor: "end" },
    ];
    const side = row.rate > 0 && sides.find(isFree);
    if (!side) return null;
    taken.push(side);
    return svg(
      "g",
      { class: "caption", transform: `translate(${side.at},${cy})`, "text-anchor": side.anchor },
      svg("text", { class: "price", y: -2 }, money(row.perAccepted)),
      svg("text", { y: 12 }, "per accepted run"),
    );
  });
}

function scatterDrawing(rows, width, choose) {
  const axis = costAxis(
    rows.map((row) => usdOf(row.mean)),
    width,
  );
  const scale = {
    width,
    x: (usd) => PLOT.left + axis.share(usd) * (width - PLOT.left - PLOT.right),
    y: (rate) => PLOT.top + (1 - rate) * (PLOT.height - PLOT.top - PLOT.bottom),
  };
  const crowded = rows.length > MOST_NUMBERED;
  const points = new Map(
    rows.toReversed().map((row) => [row, pointOf(row, scale, !crowded || row.tone === "good", choose)]),
  );
  const attributes = {
    class: `scatter ${crowded ? "crowded" : ""}`,
    viewBox: `0 0 ${width} ${PLOT.height}`,
    role: "img",
    "aria-label":
      "Acceptance against mean cost for each configuration. The table below has the same figures.",
  };
  const captions =
    !crowded &&
    captionsOf(
      rows.toSorted((a, b) => usdOf(b.mean) - usdOf(a.mean)),
      scale,
    );
  return { points, element: svg("svg", attributes, gridOf(axis, scale), captions, [...points.values()]) };
}

// The chart is redrawn for its current width, so that its text keeps its size.
export function scatter(rows, choose) {
  const element = html("div", { style: { height: `${PLOT.height}px` } });
  let drawing = null;
  whenWidthChanges(element, (width) => {
    drawing = scatterDrawing(rows, width, choose);
    element.replaceChildren(drawing.element);
  });
  const light = (lit) => {
    for (const [row, point] of drawing?.points ?? []) point.classList.toggle("lit", row === lit);
  };
  return { element, light };
}
