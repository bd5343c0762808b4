// Whether spend is rising, and what drives it: the later half of the bars against the earlier half.

import { html } from "./dom.js";
import { dollars, isPartial, money, NO_VALUE, percent, rounded, usdOf } from "./format.js";
import { spanText } from "./periods.js";
import { ratio, spendBy, totalOf } from "./totals.js";

const STEADY_WITHIN = 0.05;

// A first or last bar that is lower than its neighbour may be only part of a period, and is left out.
function halvesOf(bars) {
  const isLow = (end, neighbour) => usdOf(bars.at(end).total.cost) < usdOf(bars.at(neighbour).total.cost);
  const full = bars.length < 6 ? bars : bars.slice(isLow(0, 1) ? 1 : 0, isLow(-1, -2) ? -1 : undefined);
  const size = Math.floor(full.length / 2);
  return [full.slice(-2 * size, -size), full.slice(-size)].map((half) => {
    const groups = half.flatMap((bar) => bar.groups);
    return { groups, words: spanText(half[0].start, half.at(-1).end), ...totalOf(groups) };
  });
}

export const signedDollars = (usd) => `${rounded(usd) > 0 ? "+" : ""}${dollars(usd)}`;

// Two equal sums of many parts can differ by float error, which is no change.
const difference = (a, b) => (Math.abs(a - b) > 1e-10 * a ? a - b : 0);

function changeWords(name, before, after) {
  if (!before || after == null) return null;
  const change = difference(after, before) / before;
  return change ? `${name} ${change > 0 ? "up" : "down"} ${percent(Math.abs(change))}` : `${name} unchanged`;
}

function verdictOf(before, after) {
  const subject = isPartial(before.cost) || isPartial(after.cost) ? "Known spend" : "Spend";
  const [old, now] = [usdOf(before.cost) ?? 0, usdOf(after.cost) ?? 0];
  if (Math.abs(now - old) <= STEADY_WITHIN * old) return { words: `${subject} is steady`, sign: 0 };
  const size = old ? ` ${percent(Math.abs(now / old - 1))}` : "";
  return { words: `${subject} is ${now > old ? "up" : "down"}${size}`, sign: Math.sign(now - old) };
}

// The sentence, and the change in known dollars for each name that `by` gives. Null with too few bars.
export function trendOf(bars, by) {
  if (bars.length < 2) return null;
  const [before, after] = halvesOf(bars);
  if (!usdOf(before.cost) && !usdOf(after.cost)) return null;
  const changes = new Map(spendBy(after.groups, by).map(({ name, cost }) => [name, usdOf(cost) ?? 0]));
  for (const { name, cost } of spendBy(before.groups, by)) {
    changes.set(name, difference(changes.get(name) ?? 0, usdOf(cost)));
  }
  const { words, sign } = verdictOf(before, after);
  const [driver, change] = [...changes].sort(([, a], [, b]) => sign * (b - a))[0] ?? [];
  const meanOf = (half) => ratio(usdOf(half.runCost), half.runs);
  const causes = [
    changeWords("Runs", before.runs, after.runs),
    changeWords("cost per run", meanOf(before), meanOf(after)),
  ].filter(Boolean);
  const sentence = html(
    "p",
    { class: "answer" },
    html("strong", {}, `${words}:`),
    ` ${money(after.cost)} in ${after.words}, against ${money(before.cost)} in ${before.words}.`,
    sign !== 0 && causes.length > 0 && ` ${causes.join(", ")}.`,
    sign !== 0 &&
      changes.size > 1 && [
        " The largest part is ",
        html("strong", {}, driver ?? NO_VALUE),
        `, ${signedDollars(change)}.`,
      ],
  );
  return { sentence, changes };
}
