// The view of all runs.

function skippedNotice(skipped) {
  if (!skipped.length) return null;
  const item = ({ path, reason }) => html("li", {}, html("code", {}, path), `: ${reason}`);
  const summary = html(
    "summary",
    {},
    `Skipped, and in no figure on this page: ${counted(skipped.length, "file")}`,
  );
  return html("details", { class: "notice card" }, summary, html("ul", {}, skipped.map(item)));
}

function overviewTiles(all) {
  const interval = all.rate != null && `${percent(all.interval[0])}–${percent(all.interval[1])}`;
  return tiles(
    [
      "Accepted",
      interval ? percent(all.rate) : NOTHING,
      interval ? `of ${whole(all.decided)} decided (${interval})` : "no run is decided",
    ],
    ["Cost per accepted run", perAcceptedText(all), "over decided runs"],
    ...spendTiles(all),
    [
      "Median duration",
      duration(all.medianSeconds),
      all.p95Seconds != null && `p95 ${duration(all.p95Seconds)}`,
    ],
  );
}

function period(runs) {
  const times = runs
    .map((run) => run.started)
    .filter((time) => time != null)
    .sort((a, b) => a - b);
  return times.length > 0 && DATE.formatRange(times[0] * 1000, times.at(-1) * 1000);
}

function overview(page) {
  const list = runList(page);
  const about = joined(counted(page.pools.length, "configuration"), period(page.runs), page.selection);
  const outcomes = page.all.outcomes
    .filter(([, count]) => count)
    .map(([word, count]) => [`${whole(count)} ${word}`, toneOf(word)]);
  return html(
    "div",
    { class: "view" },
    heading(counted(page.runs.length, "run"), legend(outcomes), html("p", { class: "muted" }, about)),
    skippedNotice(page.skipped),
    overviewTiles(page.all),
    caveats(page.all),
    configurationsCard(page, list.showPool),
    list.element,
  );
}
