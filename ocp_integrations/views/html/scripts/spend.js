// Where the money goes: over time, by what the reader chooses, and by the costliest steps and runs.

import { address } from "./address.js";
import { html, largest } from "./dom.js";
import { LABEL, labelKey, labelValues, summed } from "./filters.js";
import { counted, isPartial, money, NO_VALUE, UNKNOWN, usdOf, whole } from "./format.js";
import { outcomeColumn, runLink } from "./run_list.js";
import { barsOf, spendChart } from "./spend_chart.js";
import { countColumn, lead, moneyColumn, nameColumn, numberColumn, reworkColumn, Table } from "./table.js";
import { spendBy, totalOf, withLeftOut } from "./totals.js";
import { signedDollars, trendOf } from "./trend.js";
import { button, card, clipped, costBar, labelOf, NARROWING, note, notice } from "./widgets.js";

const COLOURED_SERIES = 6;
const COSTLIEST_SHOWN = 5;

function splits() {
  const labels = [...labelValues.keys()].map((key) => [
    LABEL + key,
    { title: `label ${key}`, by: (group) => group.labels.get(key) ?? null },
  ]);
  return new Map([
    ["model", { title: "model", by: "model" }],
    ["workflow", { title: "workflow", by: (group) => group.workflow }],
    ["step", { title: "step", by: "step" }],
    ["outcome", { title: "outcome", by: (group) => group.outcome }],
    ...labels,
  ]);
}

function splitPicker(choices, chosen) {
  const option = ([value, { title }]) =>
    html("option", { value, selected: value === chosen ? "" : null }, title);
  const on = { change: ({ target }) => address.go({ split: target.value }) };
  const select = html("select", { id: "split", "aria-label": "Split by", on }, [...choices].map(option));
  return html("label", { class: "controls" }, "Split by", select);
}

// A cell with a name that, when clicked, becomes the value of a filter.
function filterCell(filter, name, ...before) {
  if (name == null) return html("span", { class: "named" }, before, NO_VALUE);
  const words = filter === "outcome" ? labelOf(name) : name || "(empty)";
  return button([before, clipped(words)], () => address.go({ [filter]: name }), { class: "plain named" });
}

const costColumn = () => lead(moneyColumn("Cost", (sum) => withLeftOut(sum.cost)));

function seriesTable(series, filter, { title, toneOfSeries }, changes) {
  const swatch = (name) => html("i", { class: "swatch", "data-tone": toneOfSeries(name) });
  const change = ({ name }) => changes.get(name) ?? 0;
  const columns = [
    nameColumn(
      labelKey(filter) ?? title[0].toUpperCase() + title.slice(1),
      ({ name }) => name,
      ({ name }) => filterCell(filter, name, swatch(name)),
    ),
    costColumn(),
    reworkColumn(),
    changes &&
      numberColumn("Change", change, (sum) =>
        usdOf(sum.cost) == null ? UNKNOWN : signedDollars(change(sum)),
      ),
  ];
  return new Table("series", columns.filter(Boolean), series, { pageSize: COLOURED_SERIES }).element;
}

function spendLegend(total, series) {
  const entry = (className, words) => html("span", {}, html("i", { class: `swatch ${className}` }), words);
  return html(
    "div",
    { class: "legend" },
    series.length > COLOURED_SERIES && entry("others", "all others"),
    usdOf(total.rework) > 0 && entry("hatch", "rework"),
    isPartial(total.cost) && entry("unknown-part", "more, of unknown cost"),
  );
}

export async function spendCard(selection, total) {
  const choices = splits();
  const chosen = choices.has(address.get("split")) ? address.get("split") : "model";
  const needsOtherSums = selection.period && labelKey(chosen) != null;
  const source = needsOtherSums ? await summed(selection.filters, labelKey(chosen)) : selection;
  const { groups, period: periodOfGroups } = source ?? selection;
  const filter = source ? chosen : "model";
  const { title, by } = choices.get(filter);

  const series = spendBy(groups, by);
  const tones = new Map(
    series.slice(0, COLOURED_SERIES).map(({ name }, index) => [name, `series-${index + 1}`]),
  );
  const split = { title, by, toneOfSeries: (name) => tones.get(name) ?? "series-rest" };
  const { bars, period } = barsOf(groups, periodOfGroups);
  // The listed runs are picked by time and by cost, so they show no trend of the whole.
  const trend = selection.isSample ? null : trendOf(bars, by);
  const undated = totalOf(groups.filter((group) => group.time == null));
  return card(
    "spend",
    "Spend over time",
    html("div", { class: "legend" }, spendLegend(total, series), splitPicker(choices, chosen)),
    !source &&
      notice(
        `Split by model instead: this file has no sums by ${choices.get(chosen).title} for these runs. `,
        NARROWING,
      ),
    trend?.sentence,
    html(
      "div",
      { class: "beside" },
      bars.length > 0 && spendChart(bars, period, split),
      series.length > 0 && seriesTable(series, filter, split, trend?.changes),
    ),
    undated.documents > 0 &&
      note(
        `Not on the chart, with no start time: ${counted(undated.documents, "run")}, ${money(undated.cost)}.`,
      ),
  );
}

export function costliestSteps({ groups }) {
  const steps = spendBy(groups, "step");
  const most = largest(steps.map(({ cost }) => usdOf(cost)));
  const columns = [
    nameColumn(
      "Step",
      ({ name }) => name,
      ({ name }) => filterCell("step", name),
    ),
    costColumn(),
    { name: "", class: "picture", cell: (step) => costBar(step, most) },
    reworkColumn(),
    countColumn("Attempts", (step) => step.attempts),
  ];
  const table = new Table("nodes", columns, steps, { pageSize: COSTLIEST_SHOWN });
  return card("nodes", "Costliest steps", null, table.element);
}

export function costliestRuns({ runs }, total) {
  const costliest = runs
    .filter((run) => run.runs && usdOf(run.cost) != null)
    .sort((a, b) => usdOf(b.cost) - usdOf(a.cost))
    .slice(0, COSTLIEST_SHOWN);
  const columns = [
    nameColumn("Run", null, (run) => runLink(run, run.task ?? run.id)),
    outcomeColumn(),
    lead(moneyColumn("Cost", (run) => run.cost)),
    reworkColumn(),
  ];
  const unsorted = columns.map((column) => ({ ...column, value: null }));
  const table = new Table("costliest", unsorted, costliest, { pageSize: COSTLIEST_SHOWN });
  const scope = runs.length < total.documents && note(`Of the ${whole(runs.length)} that are listed`);
  return card("costliest", "Costliest runs", scope, table.element);
}
