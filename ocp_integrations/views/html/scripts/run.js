// The view of one run.

function spendColumns() {
  return [numberColumn("Tokens", (row) => row.tokens, tokensText), moneyColumn("Cost", (row) => row.cost)];
}

function streamsBar({ streams, tokens }, most) {
  const parts = streams?.map((count, index) => [
    count,
    STREAMS[index][1],
    `${STREAMS[index][0]} ${whole(count)}`,
  ]);
  return stack(parts ?? [], tokens / most);
}

function costBar({ cost, rework }, most) {
  const parts = [
    [usdOf(rework), "warn", `${money(rework)} on rework`],
    [usdOf(cost) - usdOf(rework), "plain", `${money(cost)} in all`],
  ];
  return stack(parts, usdOf(cost) / most);
}

function stepsCard({ steps, total }) {
  const mostTokens = largest(steps.map((step) => step.tokens));
  const mostUsd = largest(steps.map((step) => usdOf(step.cost)));
  const [tokens, cost] = spendColumns();
  const columns = [
    textColumn("Step", (step) => step.node),
    numberColumn(
      "Attempts",
      (step) => step.attempts,
      (step) => whole(step.attempts),
    ),
    cost,
    { name: "Rework and the rest", class: "wide", cell: (step) => costBar(step, mostUsd) },
    tokens,
    { name: "By token stream", class: "wide", cell: (step) => streamsBar(step, mostTokens) },
  ];
  const table = new Table(columns, steps, { pageSize: 15, sortBy: "Cost" });
  const inAll =
    total.streams &&
    html("div", { class: "totals" }, html("h3", {}, "Tokens in all"), facts(streamFacts(total)));
  return card("steps", "Cost by step", legend([["Rework", "warn"], ...STREAMS]), table.element, inAll);
}

function attemptsCard(attempts, selection) {
  const show = (attempt) => {
    selection.choose(attempt);
    document.querySelector(".inspector").scrollIntoView({ block: "nearest" });
    document.querySelector(".timeline")?.focus({ preventScroll: true });
  };
  const columns = [
    {
      name: "Attempt",
      value: (each) => each.id,
      cell: (each) => button(clipped(each.id), () => show(each), { class: "plain" }),
    },
    { name: "Outcome", value: (each) => labelOf(each.status), cell: (each) => pill(each.status) },
    textColumn("Why it ran", causeText),
    textColumn("Model", (each) => each.model),
    numberColumn(
      "Duration",
      (each) => each.seconds,
      (each) => duration(each.seconds),
    ),
    ...spendColumns(),
  ];
  return card("attempts", "Attempts", null, new Table(columns, attempts, { pageSize: 25 }).element);
}

function signalsCard({ signals, rule }) {
  const value = (signal) =>
    typeof signal.value === "number" ? precise(signal.value) : signal.value?.toString();
  const columns = [
    textColumn("Name", (signal) => signal.name),
    textColumn("Kind", (signal) => signal.kind),
    textColumn("Value", value),
    textColumn("Evidence", (signal) => signal.tier),
    textColumn("At attempt", (signal) => signal.attempt),
  ];
  const aside = note(rule ? `Acceptance rule: ${rule}` : "The run has no acceptance rule.");
  return card("signals", "Verdicts and scores", aside, new Table(columns, signals, { pageSize: 10 }).element);
}

function runHeading(run, { title, reason, ending, errorType }, pool) {
  const name = title || run.task || pool.workflow || run.id;
  const grounds = joined(
    reason,
    errorType,
    ending !== "finished" && ending !== run.outcome && ending,
    run.tier && `${run.tier} evidence`,
  );
  const about = joined(
    name !== run.id && run.id,
    run.started != null && moment(run.started),
    name !== pool.workflow && pool.workflow,
    pool.id,
    pool.id && pool.name !== pool.workflow && pool.name,
  );
  const chips = run.labels.map((label) => html("span", { class: "chip" }, label));
  return heading(
    name,
    [pill(run.outcome), note(grounds)],
    html("p", { class: "muted" }, about),
    chips.length > 0 && html("div", { class: "chips" }, chips),
  );
}

function runTiles(run, { total, waited }) {
  return tiles(
    ...spendTiles(total),
    ["Attempts", whole(run.attempts), outcomeStrip(run.statuses)],
    ["Duration", duration(run.seconds), waited > 0 && `plus ${duration(waited)} waiting for people`],
  );
}

function runView(run, details, page) {
  const { attempts, steps, signals } = details;
  attempts.forEach((attempt, index) => {
    attempt.index = index;
    attempt.end = attempt.seconds == null ? null : attempt.start + attempt.seconds;
  });
  const selection = attemptSelection();
  return html(
    "div",
    { class: "view" },
    page.runs.length > 1 && html("nav", {}, html("a", { href: "#" }, "← All runs")),
    runHeading(run, details, page.pools[run.pool]),
    page.runs.length === 1 && [page.selection && note(page.selection), skippedNotice(page.skipped)],
    runTiles(run, details),
    caveats(details.total),
    details.graph.nodes.length > 0 && graphCard(details, selection),
    attempts.length > 0 && [
      timelineCard(attempts, selection),
      stepsCard(details),
      attemptsCard(attempts, selection),
    ],
    signals.length > 0 && signalsCard(details),
  );
}
