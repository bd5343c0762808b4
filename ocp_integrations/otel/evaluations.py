"""Evaluation results as reported verdicts and scores."""

import math

from ocp_integrations.otel.usage import Attributes
from ocp_integrations.shim import (
    Json,
    Leftovers,
    LiveRun,
    Signalled,
    check_against_rule,
    ignoring,
    new_signal,
    verdict_value,
    warn_once,
    word,
)

EVENT = "gen_ai.evaluation.result"
NAME = "gen_ai.evaluation.name"

# An evaluator's label is free text. "yes" and "true" are left out: for a toxicity check they mean failure.
_PASSED = dict.fromkeys("pass passed accept accepted approved correct".split(), True)
_PASSED |= dict.fromkeys("fail failed reject rejected incorrect".split(), False)
_MOST_REMEMBERED = 2_000

# A run, and the key of the step that an evaluation is about.
Subject = tuple[LiveRun, int | None]


class Recent:
    """The latest spans and responses by id, for evaluations that come after their run has ended."""

    def __init__(self) -> None:
        self.enabled = False
        self._subjects: Leftovers[int | str | None, Subject] = Leftovers(_MOST_REMEMBERED)
        self.get = self._subjects.get

    def remember(self, id_: int | str | None, subject: Subject) -> None:
        if self.enabled and id_:
            self._subjects.keep(id_, subject)

    def switch_off(self) -> None:
        self.enabled = False
        self._subjects.clear()


def record(result: Attributes, subject: Subject | None) -> None:
    if subject is None:
        message = "An evaluation result is about no span or response of a recent run, so it is not recorded."
        warn_once("evaluation outside a run", message)
        return
    run, step_key = subject
    for signal in _signals(result):
        # If the acceptance rule uses this name for a verdict, a score of that name is skipped, and the
        # reverse.
        with ignoring(ValueError):
            check_against_rule(signal, run.draft.options.get("acceptance"))
            run.tell(Signalled(run.now(), signal, None, step_key))
    run.save_if_closed()


def _signals(result: Attributes) -> list[Json]:
    name = word(result.get(NAME))
    if name is None:
        return []
    if "error.type" in result:
        return [new_signal("verdict", name, "error", "reported", "judge")]
    signals = []
    label = word(result.get("gen_ai.evaluation.score.label")) or ""
    if (passed := _PASSED.get(label.strip().lower())) is not None:
        signals.append(new_signal("verdict", name, verdict_value(passed, "reported"), "reported", "judge"))
    score = result.get("gen_ai.evaluation.score.value")
    if isinstance(score, int | float) and math.isfinite(score):
        signals.append(new_signal("score", name, float(score), "reported", "judge"))
    return signals
