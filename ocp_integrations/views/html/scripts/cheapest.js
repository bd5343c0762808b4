// Which configuration is the cheapest, in words, and how sure that is.

import { html } from "./dom.js";
import { isPartial, money, UNKNOWN, usdOf } from "./format.js";
import { marginOf } from "./totals.js";

// One lucky run must not make a configuration the cheapest.
const FEWEST_RUNS = 5;
const NEAR_TIE = 0.05;

// What configurations are compared by: accepted runs or, where nothing is judged, all runs.
const PER_ACCEPTED = {
  words: "per accepted run",
  counted: "decided runs",
  hasEnough: (row) => row.decided >= FEWEST_RUNS,
  price: (row) => row.perAccepted,
  margin: (row) =>
    marginOf(
      row.groups.filter((group) => usdOf(group.decidedCost) != null),
      "accepted",
    ),
};
const PER_RUN = {
  words: "per run",
  counted: "runs",
  hasEnough: (row) => row.runs >= FEWEST_RUNS,
  price: (row) => row.mean,
  margin: (row) => marginOf(row.groups, "runs"),
};

const named = ({ pool }) => html("strong", {}, pool.name);

function againstNext(best, next, measure) {
  const [least, more] = [best, next].map((row) => usdOf(measure.price(row)));
  const rival = [named(next), `, at ${money(measure.price(next))}`];
  if (more - least <= NEAR_TIE * least) return [" It is a near tie with ", ...rival, "."];
  const isSure = more - least > Math.hypot(measure.margin(best), measure.margin(next));
  return [" Next is ", ...rival, isSure ? "." : ": too close to call on this many runs."];
}

// A sentence on which configuration is cheapest, and its row if it names one. Null with nothing to compare.
export function cheapestOf(rows) {
  const configured = rows.filter((row) => row.pool.id);
  if (configured.length < 2) return null;
  const measure = configured.some((row) => row.decided) ? PER_ACCEPTED : PER_RUN;
  const enough = configured.filter(measure.hasEnough);
  const answer = (...content) => html("p", { class: "answer" }, content);
  if (enough.length < 2) {
    const needs = `two configurations with ${FEWEST_RUNS} or more ${measure.counted}`;
    return { sentence: answer(`Too few runs to name the cheapest: that takes ${needs}.`) };
  }
  const unknown = enough.find((row) => money(measure.price(row)) === UNKNOWN);
  const [best, next] = enough
    .filter((row) => usdOf(measure.price(row)) != null)
    .sort((a, b) => usdOf(measure.price(a)) - usdOf(measure.price(b)));
  const doubtful = unknown ?? (best && isPartial(measure.price(best)) && best);
  if (doubtful) {
    return {
      sentence: answer("The cheapest cannot be named: the cost of ", named(doubtful), " is not all known."),
    };
  }
  if (!best) return null;
  const sentence = answer(
    `The cheapest ${measure.words} is `,
    named(best),
    `, at ${money(measure.price(best))}.`,
    next && againstNext(best, next, measure),
    enough.length < configured.length &&
      ` Those with fewer than ${FEWEST_RUNS} ${measure.counted} are not compared.`,
    new Set(enough.map((row) => row.pool.workflow)).size > 1 &&
      " These are different workflows: choose one above to compare like with like.",
  );
  return { sentence, row: best };
}
