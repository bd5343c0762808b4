"""The comparisons in a router's code that bear on a verdict: scores, limits on tries, and words sought."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Literal, NamedTuple

from ocp_integrations.mapping.facts import Finding, Source
from ocp_integrations.mapping.words import Sense, counts_tries, sense_of, stance_of_text, words_of
from ocp_integrations.recording.router_code import Comparison, Value, read_code

_SMALL_LIMIT = 20  # a number up to this, compared with an unnamed count, may be a limit on tries
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_THRESHOLDS = frozenset(("min", "target", "threshold"))
_LOWER_IS_BETTER = frozenset(("loss", "plagiarism", "risk", "severity", "toxicity"))


class Test(NamedTuple):
    """A comparison of something in the state, the subject, with a bound or a word."""

    kind: Literal["search", "score", "penalty", "limit", "countdown", "number"]
    subject: Value
    operator: str
    bound: Value

    @property
    def may_limit(self) -> bool:
        """Whether this is, or may be, a limit on tries, as `len(history) >= 3` may be."""
        is_small = type(self.bound.constant) is int and 1 < self.bound.constant <= _SMALL_LIMIT
        is_named = self.bound.origin == "outer"
        return self.kind in ("limit", "countdown") or (self.kind == "number" and (is_small or is_named))


@lru_cache(maxsize=1024)
def tests_in(code: CodeType) -> tuple[Test, ...]:
    return tuple(filter(None, map(_test_of, read_code(code).comparisons)))


def results_of(tests: Iterable[tuple[Test, object, object]], source: Source) -> Iterator[Finding]:
    """What some tests show, each given with the values of its subject and its bound."""
    searches: dict[str, set[tuple[bool, bool]]] = {}  # whether the word is praise, and whether it is there
    for (kind, subject, operator, _), value, bound in tests:
        key = subject.key
        if type(value) is str and type(bound) is str and kind == "search":
            is_there = bound in value if operator == "in" else value.startswith(bound)
            searches.setdefault(key, set()).add((bool(stance_of_text(bound)), is_there))
        elif (first := _number(value)) is None or (second := _number(bound)) is None:
            if kind in ("limit", "countdown"):
                yield Finding("limit", key or "tries", None)
        elif kind in ("score", "penalty"):
            is_high = first >= second if operator in (">=", "<") else first > second
            yield Finding(source, key, is_high == (kind == "score"))
        elif kind in ("limit", "countdown"):
            yield Finding("limit", key, first < second if kind == "limit" else first > second)
        elif type(first) is type(second) is int and 1 < second <= _SMALL_LIMIT and first >= second:
            # an unnamed count can show that the tries are used up, but never that some are left
            yield Finding("limit", key, False)
    for key, found in searches.items():
        if (False, True) in found or (True, True) in found:
            yield Finding(source, key, (False, True) not in found)
        elif (True, False) in found:
            yield Finding(source, key, False)
        else:  # the absence of a word such as "REJECT" is weaker than praise
            yield Finding("fault", key, True)


def _number(value: object) -> float | None:
    return value if type(value) is int or type(value) is float else None


def _test_of(comparison: Comparison) -> Test | None:
    left, operator, right = comparison
    if operator in ("in", "starts"):  # as in `"APPROVED" in state["review"]`
        is_verdict = left.origin == "constant" and type(left.constant) is str
        return (
            Test("search", right, operator, left)
            if is_verdict and stance_of_text(left.constant) is not None
            else None
        )
    if _is_bound(left) and not _is_bound(right):
        left, operator, right = right, _MIRRORED[operator], left
    if right.origin == "constant" and _number(right.constant) is None:
        return None
    words, sense = set(words_of(left.key)), sense_of(left.key)
    is_ordering = operator not in ("==", "!=")
    if words & {"left", "remaining"}:
        return Test("countdown", left, operator, right)
    if sense & Sense.SCORE and not counts_tries(left.key):
        is_penalty = sense & (Sense.BAD | Sense.FAULT) or words & _LOWER_IS_BETTER
        return Test("penalty" if is_penalty else "score", left, operator, right) if is_ordering else None
    if right.origin == "constant" and right.constant == 0:
        counts_faults = sense & (Sense.BAD | Sense.FAULT) and not counts_tries(left.key)
        return Test("penalty", left, ">", right) if counts_faults else None
    if any(map(counts_tries, left.names | right.names)) or {"len", "messages"} <= left.names:
        return Test("limit", left, operator, right)
    return Test("number", left, operator, right) if is_ordering else None


def _is_bound(value: Value) -> bool:
    is_named = sense_of(value.key) & Sense.LIMIT or _THRESHOLDS.intersection(words_of(value.key))
    return value.origin in ("constant", "outer") or bool(is_named)
