// Configurations compared: the chart and its table.

const poolTone = (pool) => (pool.cheapest ? "good" : "accent");

function badge(pool) {
  return html("span", { class: "badge", "data-tone": poolTone(pool) }, pool.number);
}

function acceptanceCell({ rate, interval }) {
  if (rate == null) return html("span", { class: "unknown" }, "none decided");
  return [percent(rate), html("span", { class: "note" }, ` ${percent(interval[0])}–${percent(interval[1])}`)];
}

function perAcceptedText({ rate, perAccepted }) {
  return rate ? money(perAccepted) : NOTHING;
}

function configurationColumns(choose) {
  const name = (pool) =>
    html("span", {}, clipped(pool.name), clipped(joined(pool.workflow, pool.id), "note"));
  const named = (pool) =>
    button([badge(pool), name(pool)], () => choose(pool), {
      class: "plain named",
      title: `List the runs of ${pool.id ?? pool.name}`,
    });
  return [
    { name: "Configuration", value: (pool) => pool.number, cell: named },
    numberColumn(
      "Runs",
      (pool) => pool.runs,
      (pool) => whole(pool.runs),
    ),
    { name: "Outcomes", cell: (pool) => outcomeStrip(pool.outcomes) },
    numberColumn("Accepted", (pool) => pool.rate, acceptanceCell),
    textColumn("Evidence", (pool) => pool.tier),
    moneyColumn("Mean cost", (pool) => pool.mean),
    numberColumn("Per accepted run", (pool) => usdOf(pool.perAccepted), perAcceptedText),
    reworkColumn(),
    numberColumn(
      "Median time",
      (pool) => pool.medianSeconds,
      (pool) => duration(pool.medianSeconds),
    ),
  ];
}

function configurationsCard({ pools, fewestDecided }, choose) {
  const drawn = pools.filter((pool) => pool.rate != null && usdOf(pool.mean) != null);
  const chart = drawn.length ? scatter(drawn, choose) : null;
  const table = new Table(configurationColumns(choose), pools, { pageSize: 10, onPoint: chart?.light });
  const undrawn = pools.length - drawn.length;
  const remarks = [
    chart && "Up and to the left is better. Bars are 95% intervals.",
    drawn.some((pool) => isPartial(pool.mean)) && "A hollow point's cost leaves something out.",
    undrawn > 0 &&
      `Not on the chart, for want of a decided run or a known cost: ${counted(undrawn, "configuration")}.`,
    pools.every((pool) => pool.rate == null) &&
      "To judge runs, record them with acceptance=[…] and call run.verdict().",
  ];
  const key =
    pools.some((pool) => pool.cheapest) &&
    legend([[`Lowest cost per accepted run, of those with ${fewestDecided} or more decided`, "good"]]);
  return card(
    "configurations",
    "Configurations",
    key,
    chart?.element,
    note(remarks.filter(Boolean).join(" ")),
    table.element,
  );
}
