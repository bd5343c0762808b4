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
_MAKING = _set(
    "agent answer assistant author build builder code coder compose create design designer develop developer "
    "draft drafter drafting engineer gen generate generation generator implement llm maker model produce "
    "programmer respond solve solver summarise summarize summarizer translate translator worker write writer "
    "writing"
)
_INQUIRIES = _set("question questions query queries")
_TESTS = _set("test tests")
_TOOLS = _set("tool tools")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def _words(name: str | None) -> list[str]:
    return [word.lower() for word in _WORD.findall(name or "")]


def _has(words: frozenset[str], name: str | None) -> bool:
    return not words.isdisjoint(_words(name))


def node_judges(node: str, routes: Iterable[Route]) -> bool:
    if _has(_JUDGING, node):
        return not (_has(_TESTS, node) and _words(node)[0] in ("create", "generate", "write"))
    if not _has(_CHECKING, node):
        return False
    is_bare = (_CHECKING | {"node", "step"}).issuperset(_words(node))
    return (
        is_bare
        or _has(_CHECKED_WORK, node)
        or any(accepts(label) or tries_again(label) or repairs(target) for label, target in routes)
    )


def router_judges(router: str | None) -> bool:
    """Any router may be called check_something, and `should_review` asks whether to go to a judge."""
    return _has(_JUDGING, router) and _words(router)[0] not in ("should", "needs")


def router_only_reads_verdict(router: str | None) -> bool:
    """`route_after_review` names its node's job, not its own."""
    return "after" in _words(router)


def repairs(node: str | None) -> bool:
    return _has(_REPAIR, node)


def makes_work(node: str | None, judge: str) -> bool:
    """Whether going back to a node means making the same work again, and not fetching the next."""
    own, judges = set(_words(node)), set(_words(judge))
    if repairs(node) or (own and own <= judges):  # `plan` and `plan_review`
        return True
    # A new question opens the next turn of a quiz or a search, unless it is what the judge looks at.
    return _has(_MAKING, node) and (_has(_INQUIRIES, judge) or not _has(_INQUIRIES, node))


def runs_tools(node: str | None) -> bool:
    return _has(_TOOLS, node)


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
