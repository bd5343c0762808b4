"""The one place where evidence about a loop is weighed.

`weigh` says whether a route back is a refusal, and `acceptance` whether going on is a pass. Both cite their
evidence as `kind:name`, which is how it stands in the document.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from ocp_integrations.mapping.declared import Route, Router
from ocp_integrations.mapping.facts import Finding, Source
from ocp_integrations.mapping.words import AGAINST, Sense, counts_tries, sense_of, stance, words_of

REFUSAL = 3  # a route back is a refusal from this weight up

Cited = tuple[str, ...]
# What a name in a router's code stands for: `is_valid`, `score`, `error`, `retry_count`, `pending_tasks`.
Clue = Literal["verdict", "opinion", "error", "retries", "other work"]

_VERDICTS: tuple[Source, ...] = ("flag", "written", "answer", "fault", "note")  # the most telling first
_OTHER_WORK = Sense.OTHER | Sense.TOOL
_QUESTIONS = frozenset(("queries", "query", "question", "questions"))


class WayBack(NamedTuple):
    """A route that repeats earlier work, with all that is known about the choice."""

    piece: str
    router: Router
    label: str
    target: str
    before: str | None  # the piece before `piece` in the loop, if there is only one
    is_earlier: bool  # whether every path to `piece` passes the target first
    ways_on: tuple[Route, ...]
    findings: tuple[Finding, ...]  # what the state said when this run took it


class Weight(NamedTuple):
    total: int
    cited: Cited  # the evidence for a refusal
    is_other: bool  # whether the evidence points to another kind of loop, rather than just being too weak


class WayOn(NamedTuple):
    """A route that lets the work go on."""

    label: str
    stance: bool | None  # True if its label praises the work, False if it speaks against it
    is_plain: bool  # whether it leaves the loop, with no route labelled as the pass
    is_exclusive: bool  # whether only a pass can take it, since running out of tries has its own route


def weigh(way: WayBack) -> Weight:
    """Add up the signs that a route back is a refusal. Each row counts once, with its first match."""
    label = sense_of(way.label) if way.label != way.target else Sense.NONE
    target = sense_of(way.target)
    code = {clue_in(name): name for name in reversed(way.router.clues)}
    refused = next((each.key for each in way.findings if _refuses(each)), None)
    criticized = next((each.key for each in way.findings if _criticizes(each)), None)
    praised = next((label for label, target in way.ways_on if says_pass(label, target)), None)
    person = way.piece if _asks_person(way) else None
    is_again = way.is_earlier or way.target == way.piece  # and not merely the next step round the loop
    # Any loop may stop on an error, so it counts only where the loop can mend one.
    mends = (is_again and target & Sense.MAKER) or target & Sense.REDO or "retries" in code

    rows = (
        (
            (3, "label", label & AGAINST and way.label),
            (3, "target", target & (Sense.BAD | Sense.FIX | Sense.FAULT) and way.target),
            (2, "target", target & Sense.REDO and way.target),  # `refine` may run a fixed number of times
            (1, "target", makes_work(way.target, way.piece) and way.target),
            (1, "target", sense_of(way.before) & Sense.MAKER and way.before),
        ),
        (
            (3, "code", code.get("verdict")),
            (2, "code", code.get("opinion")),
            (2, "code", mends and code.get("error")),
            (2, "flag", refused),
            (1, "flag", criticized),
        ),
        ((2, "judge", _judge_of(way)),),
        ((3, "person", _chooses_a_stage(way) and person), (1, "person", person)),
        ((2, "label", praised),),
        ((1, "code", code.get("retries")),),
        ((-2, "code", code.get("other work")),),
        ((-2, "node", _serves_other_work(way)),),
    )
    signs = [sign for row in rows if (sign := next((each for each in row if each[2]), None))]
    total = sum(weight for weight, _, _ in signs)
    cited = tuple(f"{kind}:{name}" for weight, kind, name in signs if weight > 0)
    return Weight(total, cited, is_other=len(cited) < len(signs) and total <= 1)


@lru_cache(maxsize=4096)
def clue_in(name: str) -> Clue | None:
    sense, words = sense_of(name), set(words_of(name))
    if name.endswith(("Error", "Exception")) or words <= {"debug", "mode", "next"}:
        return None
    if sense & _OTHER_WORK and not sense & (AGAINST | Sense.GOOD | Sense.SCORE):
        return "other work"
    if counts_tries(name):  # a count of revisions or iterations may be a fixed number
        return "retries" if sense & Sense.FIX or words & {"attempt", "attempts", "retries", "tries"} else None
    if sense & Sense.FAULT or words & {"fail", "failed", "ok", "succeeded", "success", "successful"}:
        return "error"
    if sense & (Sense.GOOD | AGAINST):
        return "verdict"
    return "opinion" if sense & (Sense.NOTE | Sense.SCORE) else None


def judges(name: str | None) -> bool:
    """Whether a name stands for judging: `review` does, but `write_tests` and `should_review` do not."""
    return bool(sense_of(name) & Sense.JUDGE) and words_of(name)[0] not in ("generate", "should", "write")


def makes_work(target: str, judge: str) -> bool:
    """Whether `target` is named for making the work that `judge` looks at.

    `write` is, and so is `plan` before `plan_review`. A node that makes a new question or query is not.
    """
    own, judging = set(words_of(target)), set(words_of(judge))
    asks = own & _QUESTIONS and not judging & (_QUESTIONS | {"sql"})
    return set() < own < judging or (bool(sense_of(target) & (Sense.MAKER | Sense.AGENT)) and not asks)


def says_redo(label: str, target: str | None) -> bool:
    return bool(sense_of(label) & AGAINST or sense_of(target) & Sense.REDO)


def says_pass(label: str, target: str | None) -> bool:
    is_verb = label.lower() == "correct" and (label == target or sense_of(target) & Sense.REDO)
    return bool(stance(sense_of(label))) and not is_verb


def bears_on_refusal(finding: Finding) -> bool:
    return finding.source == "person" or _refuses(finding) or _criticizes(finding)


def _judge_of(way: WayBack) -> str | None:
    if judges(way.piece):
        # a judge that only repeats itself sends no work back
        return way.piece if way.target != way.piece else None
    # a router named for a person may approve an action, not judge work
    router = None if sense_of(way.router.name) & Sense.PERSON else way.router.name
    return next(filter(judges, (router, way.before)), None)


def _asks_person(way: WayBack) -> bool:
    was_asked = any(each.source == "person" for each in way.findings)
    return way.router.asks_person or was_asked or bool(sense_of(way.piece) & Sense.PERSON)


def _chooses_a_stage(way: WayBack) -> bool:
    """Whether the choice is between earlier and later work. In a chat it is between a reply and the end."""
    is_chat = (sense_of(way.piece) | sense_of(way.target)) & (Sense.TALK | Sense.AGENT)
    goes_on = any(later for _, later in way.ways_on)
    return way.is_earlier and way.target != way.piece and goes_on and not is_chat


def _serves_other_work(way: WayBack) -> bool:
    """Whether the loop's names speak of a next item, a supervisor, or a reply from the user."""
    if any(sense_of(name) & Sense.PERSON and not judges(name) for name in (way.target, way.before)):
        return True
    labels = (label for label, target in way.ways_on if target not in (label, None))
    names = (way.label, way.target, way.piece, way.before, *labels)
    return any(sense_of(name) & _OTHER_WORK and not judges(name) for name in names)


def _refuses(finding: Finding) -> bool:
    return finding.passed is False and finding.source in ("flag", "written", "fault")


def _criticizes(finding: Finding) -> bool:
    return finding.passed is False and finding.source == "note"


def declared_verdict(findings: Sequence[Finding]) -> tuple[bool | None, Cited] | None:
    """What `Gate.passed` said. It outweighs all else."""
    for source, key, passed in findings:
        if source == "declared":
            return passed, (f"flag:{key}" if key else "predicate",)
    return None


@lru_cache(maxsize=1024)
def refusal(route: Route, cited: Cited, findings: tuple[Finding, ...]) -> tuple[bool | None, Cited]:
    """The verdict of a gate's route back: False, or None where the router's own flags pass the work.

    One route to the writer may serve both for a repair and for the next item.
    """
    verdicts = [each for each in findings if each.source in _VERDICTS and each.source != "note"]
    flags = [_cite(each) for each in verdicts if not each.passed]
    is_telling = any(each.source == "flag" or f"code:{each.key}" in cited for each in verdicts)
    if is_telling and not flags and not says_redo(*route):
        return None, ()
    repeated = {flag.replace("flag:", "code:", 1) for flag in flags}
    return False, tuple(dict.fromkeys((*flags, *(each for each in cited if each not in repeated))))


def acceptance(
    way: WayOn, findings: Sequence[Finding], refusal: Sequence[Finding] | None, rounds_left: bool | None
) -> str | None:
    """The evidence that going on was a pass and not giving up, or None if there is none.

    Args:
        way: The route taken.
        findings: What the state said.
        refusal: What it said at the gate's last decision, if that was a refusal.
        rounds_left: Whether a declared budget allows another round; None without one.
    """
    verdict = _judges_verdict(findings, refusal or ())
    if way.stance is False or (verdict and _refuses(verdict)):
        return None
    is_early = refusal is None or bool(rounds_left)
    if not way.is_exclusive and _judge_may_have_given_up(findings, verdict, is_early):
        return None
    if verdict and verdict.passed:
        return _cite(verdict)
    if not (way.stance or way.is_plain):
        return None

    limits = [each for each in findings if each.source == "limit"]
    has_tries_left = all(each.passed for each in limits) and rounds_left is not False
    if way.is_exclusive or (way.stance and has_tries_left and not verdict):
        return f"label:{way.label}"
    turned = next((each for each in findings if each.source == "turned"), None)
    if turned and refusal and limits:  # the router counts the tries itself, so nothing had to force a change
        return _cite(turned)
    if rounds_left is False or any(each.passed is False for each in limits):
        return None
    if is_early:
        return "first_try" if refusal is None else "budget"
    return _cite(limits[0]) if limits and has_tries_left else None


def _judge_may_have_given_up(findings: Sequence[Finding], verdict: Finding | None, is_early: bool) -> bool:
    """A judge that counts the tries may end the loop by writing `approved`, or by clearing its error."""
    limits = [each.passed for each in findings if each.source == "judge_limit"]
    if is_early:
        return False in limits
    is_outright = verdict is not None and verdict.source not in ("fault", "note")
    return not all(limits) or (not is_outright and any(each.source == "judge_count" for each in findings))


def gave_up(way: WayOn, findings: Sequence[Finding]) -> bool:
    """Whether there is evidence against a pass, and not merely none for it."""
    verdict = _judges_verdict(findings, ())
    return way.stance is False or (verdict is not None and _refuses(verdict))


def _judges_verdict(findings: Sequence[Finding], refusal: Sequence[Finding]) -> Finding | None:
    """The most telling verdict among the findings, and a failing one before a passing one.

    A flag that already passed at the last refusal is about something else, so it is skipped.
    """
    for source in _VERDICTS:
        found = [each for each in findings if each.source == source and not (each.passed and each in refusal)]
        if found:
            return next((each for each in found if not each.passed), found[0])
    return None


def _cite(finding: Finding) -> str:
    return f"{'limit' if finding.source == 'limit' else 'flag'}:{finding.key}"
