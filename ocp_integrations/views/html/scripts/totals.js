// Adds groups up. Python has decided what counts as accepted, as rework and as complete.

import { page } from "./data.js";
import { isPartial, NOTHING, percent, rounded, UNKNOWN, usdOf } from "./format.js";

const Z = 1.959964; // for 95%
const COUNTS = ["documents", "runs", "accepted", "decided", "seconds", "timed", "unmetered"];
const PRICES = ["cost", "rework", "runCost", "decidedCost"];

const noPrice = () => [null, 0, 0];

function addPrice(sum, [usd, partial, allocated]) {
  if (usd != null) sum[0] += usd;
  sum[1] += partial;
  sum[2] += allocated;
}

function addCount(counts, key, count) {
  counts.set(key, (counts.get(key) ?? 0) + count);
}

export const ratio = (amount, count) => (amount != null && count ? rounded(rounded(amount) / count) : null);
export const priceEach = ([usd, ...marks], count) => [ratio(usd, count), ...marks];

// Skipped files and waiting runs might belong in any sum over runs, which makes it a lower bound.
export function withLeftOut([usd, partial, allocated]) {
  return [usd, partial + page.leftOut.length, allocated];
}

export function totalOf(groups) {
  const total = { tokens: null, tier: null, outcomes: new Map(), gaps: new Map() };
  for (const name of COUNTS) total[name] = 0;
  for (const name of PRICES) total[name] = noPrice();
  for (const group of groups) {
    for (const name of COUNTS) total[name] += group[name];
    for (const name of PRICES) addPrice(total[name], group[name]);
    if (group.tokens != null) total.tokens += group.tokens;
    if (page.tiers.indexOf(group.tier) > page.tiers.indexOf(total.tier)) total.tier = group.tier;
    if (group.runs) addCount(total.outcomes, group.outcome, group.runs);
    for (const [count, noun, words] of group.gaps) addCount(total.gaps, `${noun} ${words}`, count);
  }
  total.gaps = [...total.gaps].map(([words, count]) => [count, ...words.split(/ (.*)/, 2)]);
  total.rate = total.decided ? total.accepted / total.decided : null;
  total.interval = total.decided ? wilsonInterval(total.accepted, total.decided) : null;
  total.perAccepted = total.accepted ? priceEach(total.decidedCost, total.accepted) : noPrice();
  return total;
}

// Cost, rework and attempts by "step", by "model", or by a function of the group.
export function spendBy(groups, by) {
  const sums = new Map();
  const sumFor = (name) => {
    if (!sums.has(name)) sums.set(name, { name, cost: noPrice(), rework: noPrice(), attempts: 0 });
    return sums.get(name);
  };
  for (const group of groups) {
    if (typeof by === "function") {
      const sum = sumFor(by(group));
      addPrice(sum.cost, group.cost);
      addPrice(sum.rework, group.rework);
      continue;
    }
    for (const [step, model, isRework, attempts, ofStep, ofModel] of group.parts) {
      const [sum, price] = by === "step" ? [sumFor(step), ofStep] : [sumFor(model), ofModel];
      sum.attempts += attempts;
      addPrice(sum.cost, price);
      if (isRework) addPrice(sum.rework, price);
    }
  }
  return [...sums.values()]
    .filter(({ cost }) => usdOf(cost) != null || isPartial(cost))
    .sort((a, b) => usdOf(b.cost) - usdOf(a.cost));
}

// Rework that used no model cost nothing, if the rest is known.
export function reworkOf({ cost, rework }) {
  if (usdOf(rework) != null || isPartial(rework)) return rework;
  return usdOf(cost) == null ? cost : [0, 0, 0];
}

// A share of a cost that leaves something out is a share of the known part only.
export function shareText(part, cost) {
  const share = ratio(usdOf(part), rounded(usdOf(cost) ?? 0));
  if (share == null) return isPartial(part) ? UNKNOWN : NOTHING;
  return `${isPartial(cost) ? "≈ " : ""}${percent(share)}`;
}

function wilsonInterval(successes, trials) {
  const centre = successes + Z ** 2 / 2;
  const margin = Z * Math.sqrt((successes * (trials - successes)) / trials + Z ** 2 / 4);
  const [low, high] = [-margin, margin].map((side) => (centre + side) / (trials + Z ** 2));
  return [successes ? low : 0, successes < trials ? high : 1];
}

// The 95% margin of the groups' dollars divided by their `unit`, "runs" or "accepted", by the delta method.
export function marginOf(groups, unit) {
  const sum = (value) => groups.reduce((total, group) => total + value(group), 0);
  const count = sum((group) => group[unit]);
  const each = sum((group) => usdOf(group.cost)) / count;
  const ofCounted = sum((group) => (group[unit] ? usdOf(group.cost) : 0));
  const residuals = sum((group) => group.squares) - 2 * each * ofCounted + each ** 2 * count;
  return (Z * Math.sqrt(Math.max(0, residuals))) / count;
}

export const secondsOf = (run) => (run.timed ? run.seconds : null);

// A quantile of the runs' durations. It needs listed runs, since sums cannot give one.
export function durationQuantile(runs, share) {
  const ordered = runs
    .filter((run) => run.timed)
    .map(secondsOf)
    .sort((a, b) => a - b);
  if (!ordered.length) return null;
  const position = share * (ordered.length - 1);
  const [below, above] = [ordered[Math.floor(position)], ordered[Math.ceil(position)]];
  return below + (above - below) * (position % 1);
}
