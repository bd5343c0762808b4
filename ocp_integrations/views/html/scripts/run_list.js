// The list of runs, with its search box and filters.

function runColumns(pools) {
  const configuration = ({ pool }) =>
    html("span", { class: "named", title: pools[pool].name }, badge(pools[pool]));
  return [
    { name: "Run", value: (run) => run.id, cell: (run) => html("a", { href: run.link }, clipped(run.id)) },
    textColumn("Task", (run) => run.task),
    { name: "Config.", value: (run) => run.pool, cell: configuration },
    { name: "Outcome", value: (run) => run.outcome, cell: (run) => pill(run.outcome) },
    numberColumn(
      "Attempts",
      (run) => run.attempts,
      (run) => whole(run.attempts),
    ),
    { name: "By outcome", cell: (run) => outcomeStrip(run.statuses) },
    moneyColumn("Cost", (run) => run.cost),
    reworkColumn(),
    numberColumn(
      "Duration",
      (run) => run.seconds,
      (run) => duration(run.seconds),
    ),
    numberColumn(
      "Started",
      (run) => run.started,
      (run) => moment(run.started),
    ),
  ];
}

function chooser(everything, options) {
  const option = ([value, label]) => html("option", { value }, label);
  return html("select", { "aria-label": everything }, [["", everything], ...options].map(option));
}

function runList({ runs, pools }) {
  const table = new Table(runColumns(pools), runs, { pageSize: 20, sortBy: "Started" });
  const search = html("input", {
    type: "search",
    placeholder: "Search id, task, label or model",
    "aria-label": "Search runs",
  });
  const outcome = chooser(
    "All outcomes",
    [...new Set(runs.map((run) => run.outcome))].sort().map((word) => [word, word]),
  );
  const configuration = chooser(
    "All configurations",
    pools.map((pool, index) => [index, `${pool.number}. ${pool.name}`]),
  );
  const count = html("span", { class: "note", role: "status" });

  const textOf = (run) =>
    (run.text ??= [run.id, run.task, pools[run.pool].id, ...run.labels, ...run.models]
      .join("\n")
      .toLowerCase());
  const filter = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const kept = runs.filter(
      (run) =>
        ["", run.outcome].includes(outcome.value) &&
        ["", String(run.pool)].includes(configuration.value) &&
        words.every((word) => textOf(run).includes(word)),
    );
    table.show(kept);
    count.textContent =
      kept.length < runs.length ? `${whole(kept.length)} of ${counted(runs.length, "run")}` : "";
  };
  const controls = html(
    "div",
    { class: "controls", on: { input: filter } },
    count,
    search,
    outcome,
    configuration,
  );
  const key = outcomeLegend(runs.flatMap((run) => run.statuses.map(([status]) => status)));
  key.prepend("Attempts:");
  const element = card("runs", "Runs", controls, table.element, key);
  const showPool = (pool) => {
    configuration.value = pools.indexOf(pool);
    filter();
    configuration.focus({ preventScroll: true });
    element.scrollIntoView();
  };
  return { element, showPool };
}
