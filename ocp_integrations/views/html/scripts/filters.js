// The filters in the address, and which of the file's groups can answer them exactly.

import { address } from "./address.js";
import { groupsOf, listed, page } from "./data.js";
import { COLLATOR } from "./format.js";
import { boundOf, PERIODS } from "./periods.js";

export const LABEL = "label:";
const usedAt = (position) => (name) => (group) => group.parts.some((part) => part[position] === name);

// For each filter, a function from its value to a predicate on groups.
const TESTS = new Map([
  ["workflow", (name) => (group) => group.workflow === name],
  ["configuration", (id) => (group) => group.runs > 0 && (group.pool.id ?? "") === id],
  ["outcome", (word) => (group) => group.outcome === word],
  ["ending", (word) => (group) => group.ending === word],
  ["since", (text) => timeTest(boundOf(text, false), (time, start) => time >= start)],
  ["until", (text) => timeTest(boundOf(text, true), (time, end) => time < end)],
  ["step", usedAt(0)],
  ["model", usedAt(1)],
  ["search", searchTest],
]);
// These filters need listed runs: a group of several does not say which of its runs would match.
const ONLY_FOR_RUNS = ["step", "model", "search"];

export const labelValues = allLabelValues();

function allLabelValues() {
  const values = new Map(page.labels.map(([key, known]) => [key, new Set(known)]));
  for (const run of listed) {
    for (const [key, value] of run.labels) values.set(key, (values.get(key) ?? new Set()).add(value));
  }
  return new Map([...values].sort(([a], [b]) => COLLATOR.compare(a, b)));
}

function timeTest(bound, compare) {
  return ({ time }) => time != null && compare(time, bound);
}

// Each word must be in the run. `key=value` must be one of its labels, whole.
function searchTest(text) {
  const keys = [...labelValues.keys()].map((key) => `${key.toLowerCase()}=`);
  const tests = text
    .toLowerCase()
    .split(/\s+/)
    .map((word) => {
      if (keys.some((key) => word.startsWith(key))) return (texts) => texts.includes(word);
      return (texts) => texts.some((each) => each.includes(word));
    });
  const phrase = text.trim().toLowerCase(); // for a label with a space in it
  return (run) => {
    run.texts ??= searchedTexts(run);
    return run.texts.includes(phrase) || tests.every((test) => test(run.texts));
  };
}

function searchedTexts(run) {
  const labels = [...run.labels].map(([key, value]) => `${key}=${value}`);
  const names = run.parts.flatMap((part) => part.slice(0, 2));
  const texts = [
    run.id,
    ...run.laterIds,
    run.task,
    run.workflow,
    run.error,
    run.pool.id,
    ...labels,
    ...names,
  ];
  return texts.filter(Boolean).map((text) => text.toLowerCase());
}

// The filters that are set, each as [name, value].
export function activeFilters() {
  return address.entries().filter(([name]) => TESTS.has(name) || name.startsWith(LABEL));
}

export const labelKey = (name) => (name.startsWith(LABEL) ? name.slice(LABEL.length) : null);

function kept(groups, filters) {
  const tests = filters.map(([name, value]) =>
    TESTS.has(name) ? TESTS.get(name)(value) : (group) => group.labels.get(labelKey(name)) === value,
  );
  return groups.filter((group) => tests.every((test) => test(group)));
}

function canAnswer(cube, [name, value]) {
  if (name.startsWith(LABEL)) return cube.labels.includes(labelKey(name));
  if (name !== "since" && name !== "until") return !ONLY_FOR_RUNS.includes(name);
  const bound = boundOf(value, name === "until");
  return PERIODS[cube.period].start(bound) === bound;
}

// The sums that the filters keep, if a cube can answer them and has the label `splitKey`.
export async function summed(filters, splitKey = null) {
  const cube = page.cubes.find(
    (each) =>
      (splitKey == null || each.labels.includes(splitKey)) &&
      filters.every((filter) => canAnswer(each, filter)),
  );
  return cube && { groups: kept(await groupsOf(cube), filters), period: PERIODS[cube.period] };
}

// What the figures are made from:
//   runs      the listed runs that the filters keep
//   groups    those again, or sums
//   period    of the sums; none for runs
//   isSample  the groups are only the listed runs, and there are others
export async function selectionOf(filters) {
  const runs = kept(listed, filters);
  const sums = await summed(filters);
  return { filters, runs, groups: runs, ...sums, isSample: !sums && page.sample != null };
}
