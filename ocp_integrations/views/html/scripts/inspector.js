// The chosen attempt, and all that is known of it.

import { html } from "./dom.js";
import { duration, joined, money, usdOf, whole } from "./format.js";
import { button, facts, note, pill, streamFacts } from "./widgets.js";

export function attemptSelection() {
  const watchers = [];
  const selection = {
    chosen: null,
    watch: (watcher) => watchers.push(watcher),
    choose(attempt) {
      selection.chosen = attempt;
      for (const watcher of watchers) watcher(attempt);
    },
  };
  return selection;
}

// Of a step's attempts, the one that wasted most; where none was rework, the costliest.
export function mostWasteful(attempts) {
  return attempts.toSorted((a, b) => b.isRework - a.isRework || usdOf(b.cost) - usdOf(a.cost))[0];
}

export function causeText({ cause }) {
  const { type, by, ref } = cause ?? {};
  if (by === "retry") return ref ? `retry of ${ref}` : "retry";
  const words = type?.replaceAll("_", " ");
  return words && ref ? `${words} (${ref})` : words;
}

function attemptFacts(attempt, close) {
  return [
    html(
      "div",
      { class: "title" },
      html("h3", {}, attempt.id),
      pill(attempt.status),
      attempt.isRework && note("counts as rework"),
      button("✕", close, { class: "plain close", "aria-label": "Close the details" }),
    ),
    facts([
      ["Cost", money(attempt.cost)],
      ["Why it ran", causeText(attempt)],
      ["Round", attempt.round && whole(attempt.round)],
      ["Evidence", attempt.evidence],
      ["Reason", attempt.reason],
      ["Model", joined(attempt.model, attempt.effort)],
      ["Duration", duration(attempt.seconds)],
      ...streamFacts(attempt),
    ]),
  ];
}

// The panel sticks to the bottom of the window, so that it is in view wherever the attempt was chosen.
export function inspector(selection) {
  const panel = html("aside", { class: "inspector card", "aria-live": "polite", "aria-label": "Attempt" });
  const close = () => selection.choose(null);
  selection.watch((attempt) => panel.replaceChildren(...(attempt ? attemptFacts(attempt, close) : [])));
  return panel;
}
