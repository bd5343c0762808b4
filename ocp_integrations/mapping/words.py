"""What the names of nodes, routers and labels say about a loop. Whole words only."""

import re
from collections.abc import Iterable
from itertools import pairwise

from ocp_integrations.mapping.declared import Route


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_JUDGING = _set(
    "review reviewer grade grader critic critique evaluate evaluator evaluation judge validate validator "
    "validation verify verifier verification approve approval test tests tester qa"
)
# A check may as well ask whether a job is done or a game is won, so what it checks has to say more.
_CHECKING = _set("check checker")
_CHECKED_WORK = _set(
    "answer code compliance content draft fact facts format grammar hallucination hallucinations json length "
    "output quality query response result safety schema solution sql style syntax tone work"
)
_REFUSING = _set("reject rejected revise revision fail failed invalid redo rework")
_ACCEPTING = _set("accept accepted approve approved pass passed valid ok good useful ship publish")
_NEGATED = _ACCEPTING | _set("supported grounded relevant correct")
_GIVING_UP = _set("abort error escalate escalation exceeded exhausted failure fallback give giveup limit max")
_REPAIR = _set(
    "fix fixer repair revise reviser rewrite refine reflect regenerate correct debug improve transform"
)
_ITERATION = _set("more next remaining enough sufficient research status ready tool tools pending progress")
_REDOING_NOTHING = _set("supervisor orchestrator coordinator dispatcher wait sleep poll")
_ASKED = _set("question user human")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def _words(name: str | None) -> list[str]:
    return [word.lower() for word in _WORD.findall(name or "")]


def _has(words: frozenset[str], name: str | None) -> bool:
    return not words.isdisjoint(_words(name))


def node_judges(node: str, routes: Iterable[Route]) -> bool:
    if _has(_JUDGING, node):
        return True
    if not _has(_CHECKING, node):
        return False
    is_bare = (_CHECKING | {"node", "step"}).issuperset(_words(node))
    return (
        is_bare
        or _has(_CHECKED_WORK, node)
        or any(accepts(label) or tries_again(label) or repairs(target) for label, target in routes)
    )


def router_judges(router: str | None) -> bool:
    """Routers of every kind are called check_something, so that word does not count."""
    return _has(_JUDGING, router)


def router_only_reads_verdict(router: str | None) -> bool:
    """`route_after_review` names its node's job, not its own."""
    return "after" in _words(router)


def repairs(node: str | None) -> bool:
    return _has(_REPAIR, node)


def redoes_nothing(node: str | None) -> bool:
    """Whether going back to a node means waiting, or asking what is next."""
    return _has(_REDOING_NOTHING, node) or ("ask" in _words(node) and _has(_ASKED, node))


def iterates(node: str, router: str | None, label: str) -> bool:
    return "continue" in _words(label) or any(_has(_ITERATION, name) for name in (node, router, label))


def refuses(label: str) -> bool:
    return _has(_REFUSING, label)


def accepts(label: str) -> bool:
    return _has(_ACCEPTING, label) and not denies(label)


def denies(label: str) -> bool:
    """Whether a label speaks against the work, as `failed` and `not useful` do."""
    pairs = pairwise(_words(label))
    return refuses(label) or any(first == "not" and second in _NEGATED for first, second in pairs)


def tries_again(label: str) -> bool:
    return denies(label) or repairs(label) or "retry" in _words(label)


def gives_up(name: str | None) -> bool:
    return _has(_GIVING_UP, name)
