// Numbers and times as text. Null is unknown, and never comes out as zero.

const UNKNOWN = "unknown";
const NOTHING = "–";
const numberFormat = (options) => new Intl.NumberFormat("en-US", options).format;
const DOLLARS = { style: "currency", currency: "USD" };
const cents = numberFormat(DOLLARS);
const smallDollars = numberFormat({ ...DOLLARS, minimumFractionDigits: 4 });
const tinyDollars = numberFormat({ ...DOLLARS, minimumSignificantDigits: 2, maximumSignificantDigits: 2 });
const roundDollars = numberFormat({ ...DOLLARS, maximumSignificantDigits: 3 });
const whole = numberFormat({ maximumFractionDigits: 0 });
const compact = numberFormat({ notation: "compact", maximumSignificantDigits: 3 });
const precise = numberFormat({ maximumSignificantDigits: 4 });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
// Swedish writes dates in ISO order.
const DATE_AND_TIME = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "short" });

function dollars(usd) {
  if (usd === 0 || usd >= 1) return cents(usd);
  return usd < 0.001 ? tinyDollars(usd) : smallDollars(usd);
}

// A price is [dollars, whether they leave something out, whether some were apportioned].
const usdOf = ([usd]) => usd;
const isPartial = ([, partial]) => partial > 0;
const isAllocated = ([, , allocated]) => allocated > 0;

// Work with no model and no cost, such as a plain Python step, has no dollars and leaves nothing out.
function money(price) {
  if (usdOf(price) == null) return isPartial(price) ? UNKNOWN : NOTHING;
  return (isPartial(price) ? "≥ " : "") + (isAllocated(price) ? "~" : "") + dollars(usdOf(price));
}

function tokensText({ tokens, unmetered }) {
  if (tokens == null) return unmetered ? UNKNOWN : NOTHING;
  return (unmetered ? "≥ " : "") + compact(tokens);
}

// A share of a cost that leaves something out is a share of the known part only.
function reworkText({ reworkShare, cost }) {
  if (reworkShare == null) return isPartial(cost) ? UNKNOWN : NOTHING;
  return (isPartial(cost) ? "≈ " : "") + percent(reworkShare);
}

function percent(share) {
  if (share == null) return UNKNOWN;
  if (share > 0 && share < 0.005) return "<1%";
  if (share < 1 && share >= 0.995) return ">99%";
  return `${Math.round(share * 100)}%`;
}

function duration(seconds) {
  if (seconds == null) return UNKNOWN;
  if (seconds < 1) return `${compact(seconds * 1000)} ms`;
  if (seconds < 59.5) return `${compact(seconds)} s`;
  const [count, units] = seconds < 3599.5 ? [seconds, ["min", "s"]] : [seconds / 60, ["h", "min"]];
  const [large, small] = [Math.floor(Math.round(count) / 60), Math.round(count) % 60];
  return `${whole(large)} ${units[0]}` + (small ? ` ${small} ${units[1]}` : "");
}

function moment(epochSeconds) {
  return epochSeconds == null ? UNKNOWN : DATE_AND_TIME.format(epochSeconds * 1000);
}

function counted(count, noun) {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function shortened(text, length) {
  const characters = [...text];
  return characters.length > length ? `${characters.slice(0, length - 1).join("")}…` : text;
}

// A nested step is `outer/inner`, and its end tells it from its neighbours.
function stepName(node, length) {
  const isCutShort = node.length > length && node.includes("/");
  return shortened(isCutShort ? `…${node.slice(node.lastIndexOf("/"))}` : node, length);
}

function joined(...parts) {
  return parts.filter(Boolean).join(" · ");
}

// The smallest of 1, 2 and 5 times a power of ten that is at least `least`.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

function multiples(step, limit) {
  return Array.from({ length: Math.floor(limit / step + 1e-9) + 1 }, (_, index) => index * step);
}
