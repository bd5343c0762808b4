// The small parts that both views are made of.

// OCP's words for attempts and our words for runs, each with its label and tone.
const OUTCOMES = new Map([
  ["done", ["done", "good"]],
  ["settled_unverified", ["finished, not judged", "calm"]],
  ["rejected", ["rejected", "warn"]],
  ["failed", ["failed", "bad"]],
  ["lost", ["lost", "lost"]],
  ["working", ["open", "open"]],
  ["queued", ["queued", "open"]],
  ["accepted", ["accepted", "good"]],
  ["refused", ["refused", "warn"]],
  ["unjudged", ["unjudged", "calm"]],
]);
const STREAMS = [
  ["Input", "input"],
  ["Cache read", "cache-read"],
  ["Cache write", "cache-write"],
  ["Output", "output"],
];

const labelOf = (outcome) => OUTCOMES.get(outcome)?.[0] ?? outcome;
const toneOf = (outcome) => OUTCOMES.get(outcome)?.[1] ?? "plain";

function pill(outcome) {
  return html("span", { class: "pill", "data-tone": toneOf(outcome) }, labelOf(outcome));
}

function figure(text) {
  return text === UNKNOWN ? html("span", { class: "unknown" }, text) : text;
}

function note(...content) {
  return html("p", { class: "note" }, content);
}

function clipped(text, className = "") {
  return html("span", { class: `clipped ${className}`, title: text }, text);
}

function button(content, click, attributes = {}) {
  return html("button", { type: "button", on: { click }, ...attributes }, content);
}

// Calls `zoomTo` with a factor between 2 ** least and 2 ** most.
function zoomSlider(least, most, zoomTo) {
  const on = { input: ({ target }) => zoomTo(2 ** target.value) };
  const slider = html("input", { type: "range", min: least, max: most, step: 0.5, value: 0, on });
  return html("label", { class: "controls" }, "Zoom", slider);
}

function card(id, title, aside, ...content) {
  const header = html("header", {}, html("h2", { id: `${id}-title` }, title), aside);
  return html("section", { id, class: "card", "aria-labelledby": `${id}-title` }, header, content);
}

function heading(title, beside, ...below) {
  const line = html("div", { class: "title" }, html("h1", { tabindex: -1 }, title), beside);
  return html("div", { class: "heading" }, line, below);
}

function tiles(...entries) {
  const tile = ([name, text, remark]) =>
    html(
      "div",
      { class: "tile card" },
      html("dt", {}, name),
      html("dd", { class: "figure" }, figure(text)),
      html("dd", { class: "note" }, remark),
    );
  return html("dl", { class: "tiles" }, entries.map(tile));
}

function facts(pairs) {
  const fact = ([name, text]) => html("div", {}, html("dt", {}, name), html("dd", {}, figure(text)));
  return html("dl", { class: "facts" }, pairs.filter(([, text]) => text).map(fact));
}

function legend(entries) {
  const entry = ([label, tone]) => html("span", {}, html("i", { class: "swatch", "data-tone": tone }), label);
  return html("div", { class: "legend" }, entries.map(entry));
}

// What must be said wherever these figures are shown.
function caveats({ gaps, cost }) {
  const sentences = [
    gaps.length > 0 &&
      `Totals leave out ${gaps.join("; ")}. ≥ marks a lower bound, and ≈ a share of the known cost.`,
    isAllocated(cost) && "~ marks a cost of which some was allocated from a coarser total, not measured.",
  ].filter(Boolean);
  return sentences.length > 0 && html("p", { class: "notice card" }, sentences.join(" "));
}

function streamFacts({ streams, unmetered }) {
  const text = (count) => (count == null ? UNKNOWN : (unmetered ? "≥ " : "") + whole(count));
  return streams?.map((count, index) => [STREAMS[index][0], text(count)]) ?? [];
}

function spendTiles(totals) {
  const { cost, rework, reworkShare, tokens } = totals;
  return [
    ["Total cost", money(cost), tokens == null ? "no usage on record" : `${tokensText(totals)} tokens`],
    [
      "Spent on rework",
      usdOf(rework) == null && isPartial(cost) ? UNKNOWN : money(rework),
      reworkShare != null && `${reworkText(totals)} of the cost`,
    ],
  ];
}

function outcomeLegend(outcomes) {
  return legend([...new Set(outcomes)].map((outcome) => [labelOf(outcome), toneOf(outcome)]));
}

// One bar of parts, each [size, tone, description], that fills `share` of its cell.
function stack(parts, share = 1) {
  const shown = parts.filter(([size]) => size > 0);
  if (!shown.length) return null;
  const most = largest(shown.map(([size]) => size));
  const part = ([size, tone]) => html("i", { "data-tone": tone, style: { flex: `${size / most} 0 0` } });
  const title = shown.map(([, , description]) => description).join(", ");
  const style = { width: `${share * 100}%` };
  return html("div", { class: "stack", role: "img", title, style }, shown.map(part));
}

// `counts` is a list of [outcome, how many].
function outcomeStrip(counts) {
  const parts = counts.map(([outcome, count]) => [
    count,
    toneOf(outcome),
    `${whole(count)} ${labelOf(outcome)}`,
  ]);
  return html("div", { class: "strip" }, stack(parts));
}
