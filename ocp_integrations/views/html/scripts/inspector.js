// The chosen attempt, and all that is known of it.

function attemptSelection() {
  const watchers = [];
  const selection = {
    chosen: null,
    watch: (watcher) => watchers.push(watcher),
    choose(attempt) {
      selection.chosen = attempt;
      watchers.forEach((watcher) => watcher(attempt));
    },
  };
  return selection;
}

function causeText({ cause }) {
  const { type, by, ref } = cause ?? {};
  if (by === "retry") return ref ? `retry of ${ref}` : "retry";
  const words = type?.replaceAll("_", " ");
  return words && ref ? `${words} (${ref})` : words;
}

function attemptFacts(attempt) {
  return [
    html(
      "div",
      { class: "title" },
      html("h3", {}, attempt.id),
      pill(attempt.status),
      attempt.isRework && note("counts as rework"),
    ),
    facts([
      ["Why it ran", causeText(attempt)],
      ["Round", attempt.round && whole(attempt.round)],
      ["Evidence", attempt.evidence],
      ["Reason", attempt.reason],
      ["Model", joined(attempt.model, attempt.effort)],
      ["Duration", duration(attempt.seconds)],
      ...streamFacts(attempt),
      ["Cost", money(attempt.cost)],
    ]),
  ];
}

function inspector(selection) {
  const hint = note("Choose an attempt for its details. On the timeline, the arrow keys step through them.");
  const panel = html("div", { class: "inspector", "aria-live": "polite" }, hint);
  selection.watch((attempt) => panel.replaceChildren(...attemptFacts(attempt)));
  return panel;
}
