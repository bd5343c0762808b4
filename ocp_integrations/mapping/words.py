"""What the names of nodes, routers and labels say about a loop. Whole words only."""

import re
from itertools import pairwise

_JUDGING = frozenset(
    "review reviewer grade grader critic critique evaluate evaluator evaluation judge validate validator "
    "validation verify verifier verification approve approval test tests tester check checker qa".split()
)
_REFUSING = frozenset("reject rejected revise revision fail failed invalid redo rework".split())
_ACCEPTING = frozenset(
    "accept accepted approve approved pass passed valid ok good useful ship publish".split()
)
_REPAIR = frozenset(
    "fix fixer repair revise reviser rewrite refine reflect regenerate "
    "correct debug improve transform".split()
)
_ITERATION = frozenset("more next remaining enough sufficient research status ready tool tools".split())

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def _words(name: str | None) -> list[str]:
    return [word.lower() for word in _WORD.findall(name or "")]


def node_judges(node: str) -> bool:
    return not _JUDGING.isdisjoint(_words(node))


def router_judges(router: str | None) -> bool:
    # Routers of every kind are called check_something.
    return not (_JUDGING - {"check"}).isdisjoint(_words(router))


def router_only_reads_verdict(router: str | None) -> bool:
    """`route_after_review` names its node's job, not its own."""
    return "after" in _words(router)


def repairs(node: str) -> bool:
    return not _REPAIR.isdisjoint(_words(node))


def iterates(node: str, router: str | None, label: str) -> bool:
    label_words = _words(label)
    return "continue" in label_words or not _ITERATION.isdisjoint(_words(node) + _words(router) + label_words)


def refuses(label: str) -> bool:
    return not _REFUSING.isdisjoint(_words(label))


def accepts(label: str) -> bool:
    return not _ACCEPTING.isdisjoint(_words(label)) and not denies(label)


def denies(label: str) -> bool:
    """Whether a label speaks against the work, as `failed` and `not useful` do."""
    pairs = pairwise(_words(label))
    return refuses(label) or any(first == "not" and second in _ACCEPTING for first, second in pairs)
