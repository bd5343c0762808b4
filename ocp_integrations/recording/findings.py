"""Reads the state at the moment of a router's choice. Only conclusions are kept, never values."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, Literal, NamedTuple

from ocp_integrations.mapping.facts import Finding, Source
from ocp_integrations.mapping.words import (
    LONGEST_VERDICT,
    Sense,
    counts_tries,
    is_exit_code,
    sense_of,
    sense_of_text,
    stance_of_text,
    words_of,
)
from ocp_integrations.recording.deciders import MISSING, Decider, fields_of, item, label_of

# What a key's name says about its value: `approved` is "good", `needs_revision` "bad", `should_retry`
# "retry", `max_reached` "spent", `returncode` "exit", `issues` "fault", `feedback` "note", `documents`
# "evidence" and `status` "choice".
_Role = Literal["good", "bad", "retry", "spent", "error", "exit", "fault", "note", "evidence", "choice"]

# What a router saw at its last choice: a word from its own code, or whether a value was set. Never stored.
Reading = dict[str, str | bool | None]

_MOST_FIELDS = 32  # the most fields that are read from a verdict object
_YES_OR_NO = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False, "none": False}
_CHOICES = frozenset("action choice decision next outcome result route status step type".split())
_ENDINGS = frozenset("complete completed done enable enabled finished skip".split())
_STOPPING = frozenset("continue exit stop stopped terminate".split())
_CONTAINERS = (list, tuple, dict, set)


class Seen(NamedTuple):
    """What a shim can see of a router's choice. Give what the framework has; none of it is kept.

    Attributes:
        state: The state that the choice was made on.
        router: The router's code, if it is a function of its own.
        node: The code of the node before it, or of the node that chose.
        before: The state that the node was given.
        written: The node's update.
        keys: The state's keys that may hold a verdict, from `telling_keys`.
        answers: What a person answered in the node.

    Examples:
        >>> step.routed("decide", ("revise", "write"), seen=Seen(state))
    """

    state: object = None
    router: Decider | None = None
    node: Decider | None = None
    before: object = None
    written: object = None
    keys: Collection[str] = ()
    answers: Sequence[object] = ()


def telling_keys(keys: Iterable[str]) -> tuple[str, ...]:
    """Of a state's declared keys, those whose values may be verdicts or counts of tries."""
    return tuple(key for key in keys if _role_of(key) or counts_tries(key))


def findings_in(seen: Seen, last_reading: Reading) -> tuple[Finding, ...]:
    """Read the state, and bring the router's `last_reading` up to date."""
    router, node = seen.router, seen.node
    chooser = router or node
    named = _named_values(chooser.keys, seen.state) if chooser else {}
    found = _turned(named, router, last_reading) if router and router.counter else []
    for key, value in named.items():
        # Under any key, a word that the code compares with is a choice: `state["x"] == "approved"`.
        role = _role_of(key) or ("choice" if chooser and _is_named(value, chooser) else None)
        if role and (finding := _read(key, role, value, "flag")):
            found.append(finding)
    # A router may hand a whole report to a method that cannot be followed: `state["review"].is_fine()`.
    has_verdict = any(each.source == "flag" for each in found)
    for key in seen.keys:
        is_unread = key not in named or (not has_verdict and fields_of(named[key]))
        if is_unread and _role_of(key) and (value := _written(seen, key)) is not MISSING:
            found += _verdicts_in(key, value)
    if seen.answers:
        found.append(Finding("person", "interrupt", None))
        answers = _verdicts_in("approval", seen.answers[-1])
        found += (Finding("answer", "resume", each.passed) for each in answers if each.source == "written")
    return tuple(dict.fromkeys((*found, *_compared(seen))))


def _is_named(value: object, code: Decider) -> bool:
    """Whether the code has this word, as a string or as a constant such as `APPROVED`."""
    text = label_of(value) or ""
    return len(text) <= LONGEST_VERDICT and text.lower() in code.words


def _turned(named: dict[str, Any], router: Decider, last_reading: Reading) -> list[Finding]:
    """A finding if the one value that a router reads, besides its count of tries, has changed.

    That value is then the verdict, whatever its name.
    """
    keys = [key for key, value in named.items() if not counts_tries(key) and not fields_of(value)]
    previous = last_reading.copy()
    last_reading.clear()
    if len(keys) != 1 or type(value := named[key := keys[0]]) in (int, float):
        return []
    word = label_of(value) if _is_named(value, router) else None
    if _only_stops(key, word):
        return []
    now = last_reading[key] = word or is_set(value)
    return [Finding("turned", key, True)] if previous.get(key, now) != now else []


@lru_cache(maxsize=1024)
def _only_stops(key: str, word: str | None) -> bool:
    """Whether a key or a value, such as `should_stop` or `"exit"`, ends a loop without saying why."""
    return not _STOPPING.isdisjoint((*words_of(key), *words_of(word)))


def _compared(seen: Seen) -> list[Finding]:
    """What the comparisons in the router's code and in the node's show, and who counts the tries."""
    router, node = seen.router, seen.node
    found = list(router.findings(seen.state, seen.state, "flag")) if router else []
    if router and router.counter and not _has_limit(found):
        found.append(Finding("limit", router.counter, None))
    for each in node.findings(seen.before, seen.written, "written" if router else "flag") if node else ():
        may_be_spent = each.source == "limit" and not each.passed
        found.append(each._replace(source="judge_limit") if may_be_spent else each)
    if not _has_limit(found) and (counter := _judges_counter(seen)):
        found.append(Finding("judge_count", counter, None))
    return found


def _has_limit(findings: list[Finding]) -> bool:
    return "limit" in [each.source for each in findings]


def _judges_counter(seen: Seen) -> str | None:
    if seen.node and seen.node.counter:
        return seen.node.counter
    return next((key for key in seen.keys if counts_tries(key) and _written(seen, key) is not MISSING), None)


def verdict_of(value: object) -> bool | None:
    """Read the value that the user named as the verdict. Text goes by its words, all else by its truth."""
    if (text := label_of(value)) is not None:
        said = _yes_or_no(text)
        return stance_of_text(text) if said is None and text else bool(said)
    return is_set(value)


def is_set(value: Any) -> bool | None:
    """A value's truth, without running the host's `__bool__`: any other type than a built-in one is true."""
    if value is MISSING:
        return None
    if (text := label_of(value)) is not None:
        return bool(text) and _yes_or_no(text) is not False
    return bool(value) if value is None or type(value) in (bool, int, float, *_CONTAINERS) else True


@lru_cache(maxsize=4096)
def _role_of(key: str) -> _Role | None:
    return _role(key, sense_of(key))


def _role(key: str, sense: Sense) -> _Role | None:
    words = set(words_of(key))
    if sense & (Sense.LIMIT | Sense.QUIT):
        return "spent"
    if is_exit_code(words_of(key)):
        return "exit"
    if sense & (Sense.COUNT | Sense.TOOL) or words & _ENDINGS or words & {"history", "log", "logs"}:
        return None
    if sense & (Sense.BAD | Sense.REDO) and not words & _CHOICES:
        # `should_retry` also turns false when the tries run out.
        return "retry" if words & {"can", "should"} else "bad"
    if sense & Sense.FAULT:
        return "error" if words & {"err", "error", "errors", "exception", "traceback"} else "fault"
    if words & {"docs", "documents"}:
        return "evidence"
    if sense & Sense.GOOD:
        return "good"
    if sense & Sense.NOTE and not words & _CHOICES:
        return "bad" if "has" in words else "note"
    if sense & (Sense.JUDGE | Sense.SCORE) and not (sense & Sense.OTHER or "should" in words):
        return "good"
    return "choice" if words & _CHOICES else None


def _named_values(keys: Sequence[str], state: object) -> dict[str, Any]:
    """The state's values that the code names, and the named fields of those."""
    fields, named = fields_of(state), {}
    for key in keys:
        value = item(state, key) if fields is None else dict.get(fields, key, MISSING)
        if value is MISSING or callable(value):
            continue
        named[key] = value
        if key != "messages" and (inner := fields_of(value[-1] if type(value) is list and value else value)):
            named.update((name, dict.get(inner, name)) for name in keys if dict.__contains__(inner, name))
    return named


def _written(seen: Seen, key: str) -> Any:
    """The value that the node wrote under `key`, or `MISSING`.

    A node that returns the whole state is taken to have written only the keys that its code names.
    """
    written, before = seen.written, seen.before
    value = item(written, key)
    if value is MISSING or (seen.node and key in seen.node.mentions):
        return value
    is_update = type(written) is dict and not (type(before) is dict and before.keys() <= written.keys())
    return value if is_update else MISSING


def _verdicts_in(key: str, value: object) -> list[Finding]:
    """The verdicts in a value or in its fields. All are cited by `key`: a dict's keys may be users' text."""
    values = [(_role_of(key), value)]
    if fields := fields_of(value):
        first = islice(dict.items(fields), _MOST_FIELDS)
        names = ((name, inner) for name, inner in first if type(name) is str and len(name) <= LONGEST_VERDICT)
        values = [(_role(name, sense_of_text(name)), inner) for name, inner in names]
    return [finding for role, each in values if role and (finding := _read(key, role, each, "written"))]


def _read(key: str, role: _Role, value: object, source: Source) -> Finding | None:
    text = label_of(value)
    said = value if type(value) is bool else None if text is None else _yes_or_no(text)
    if role == "exit":
        return Finding("fault" if value == 0 else source, key, value == 0) if type(value) is int else None
    if role in ("error", "fault") or (role == "bad" and type(value) in _CONTAINERS):
        # The absence of an error is weaker than a verdict. So is a list of issues, which a judge may let
        # pass.
        is_clear = not is_set(value) or (text is not None and stance_of_text(text) is True)
        return Finding(source if role == "error" and not is_clear else "fault", key, is_clear)
    if said is False and role == "bad":
        return Finding("fault", key, True)
    if said is not None and role in ("good", "note", "bad"):
        return Finding(source, key, said and role != "bad")
    if said is not None and role in ("retry", "spent"):
        return Finding("judge_limit" if role == "spent" else source, key, False) if said else None
    if text and (passed := stance_of_text(text)) is not None:
        return Finding("judge_limit" if sense_of_text(text) & Sense.LIMIT else source, key, passed)
    if role in ("note", "bad") and fields_of(value) is None and type(value) not in (int, float):
        return Finding("note", key, not is_set(value))
    if role == "evidence" and type(value) is list:
        return Finding("note", key, bool(value))
    return None


def _yes_or_no(text: str) -> bool | None:
    return _YES_OR_NO.get(text.strip().lower()) if len(text) <= LONGEST_VERDICT else None
