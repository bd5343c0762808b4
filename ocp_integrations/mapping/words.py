"""What the names in a graph and in its routers' code stand for. Whole English words only."""

import re
from enum import Flag, auto
from functools import lru_cache

LONGEST_VERDICT = 40  # characters; more is prose


class Sense(Flag):
    """A name has the senses of all its words: `max_retries` is `LIMIT | COUNT`."""

    NONE = 0
    GOOD = auto()  # a verdict for the work
    BAD = auto()  # a verdict against it
    REDO = auto()  # doing it again
    FIX = auto()  # doing it again because it was wrong
    FAULT = auto()  # what a check found
    NOTE = auto()  # what a judge said
    SCORE = auto()
    JUDGE = auto()
    MAKER = auto()
    AGENT = auto()  # may make the work, or merely talk
    PERSON = auto()
    COUNT = auto()
    LIMIT = auto()  # running out, or giving up
    QUIT = auto()  # dropping the work
    TALK = auto()  # a turn in a conversation
    OTHER = auto()  # other work, and not the same work again
    TOOL = auto()


AGAINST = Sense.BAD | Sense.REDO | Sense.FAULT

_WORDS = {
    Sense.GOOD: "accept acceptable accepted accurate adequate approve approved coherent compiled "
    "compiles compliant confirmed consistent correct factual faithful feasible good grounded helpful lgtm ok "
    "okay pass passed passes passing publish relevant resolved safe satisfactory satisfied ship solved "
    "succeeded success successful supported useful valid validated verified",
    Sense.BAD: "bad broken declined denied deny fail failed failing fails hallucinated mismatch poor reject "
    "rejected wrong",
    Sense.REDO: "adjust amend changes edit enhance improve modification modify optimise optimization "
    "optimize polish redraft refine reflect reformulate rephrase revise revision rewrite transform",
    Sense.REDO | Sense.FIX: "correction corrector debug debugger debugging fix heal recover recovery "
    "redo remediate repair reprocess retry rework",
    Sense.FAULT: "bug bugs conflicts defects err error errors exception failure failures flaws hallucination "
    "hallucinations issues mistakes problems stderr traceback violations",
    Sense.NOTE: "comments criticism critique critiques feedback review suggestions verdict",
    Sense.SCORE: "confidence grade quality rating score scores",
    Sense.JUDGE: "approval assess audit check critic critique editor eval evaluate feedback grade guardrail "
    "inspect judge lint proofread qa qc quality reflect review scorer test validate verification verify",
    Sense.MAKER: "architect author build code codegen compose convert copywriter create design develop draft "
    "engineer gen generate implement make patch produce programmer solve synthesize translate write",
    Sense.AGENT: "agent answer assistant llm model respond summarise summarize worker",
    Sense.PERSON: "approval hitl human interrupt user",
    Sense.COUNT: "attempt attempts count counter cycle cycles iter iteration iterations iters loop loops num "
    "number retries revisions rewrites round rounds steps trial trials tries",
    Sense.LIMIT: "budget deadline escalate escalation exceeded exhausted fallback force forced give giveup "
    "limit max maximum timeout",
    Sense.QUIT: "abandon abort aborted cancel canceled cancelled discard quit",
    Sense.TALK: "answer chat chatbot conversation guess input question questions reply user",
    Sense.OTHER: "advance ask batch batches candidates clarification clarify coordinator cursor depth "
    "dispatcher enough exit follow gap gaps idx index insufficient moderator more next orchestrator page "
    "pages pending poll progress queue remaining research sleep sufficient supervisor tasks turn turns wait",
    Sense.TOOL: "tool tools",
}
_SENSE_OF: dict[str, Sense] = {}
for _sense, _words in _WORDS.items():
    for _word in _words.split():
        _SENSE_OF[_word] = _SENSE_OF.get(_word, Sense.NONE) | _sense
for _word in {*_WORDS[Sense.MAKER].split()} - {"produce", "solve"}:
    _SENSE_OF.setdefault(f"re{_word}", Sense.REDO | Sense.FIX)  # `regenerate`, `remake`

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_DERIVED = re.compile(r"(.{3,}?)(?:(?:er|or|ing|ion|ment)s?|e?s)")
_OPPOSITE = re.compile(r"(?:dis|in|ir|non|un)(.+)")
_DOING = Sense.REDO | Sense.FIX | Sense.JUDGE | Sense.MAKER | Sense.AGENT
_NEGATIONS = frozenset(("no", "non", "not", "without"))
_NEEDS = frozenset("need needed needs require required requires".split())


def words_of(name: str | None) -> list[str]:
    return [word.lower() for word in _WORD.findall(name or "")]


@lru_cache(maxsize=4096)
def sense_of(name: str | None) -> Sense:
    """`sense_of_text`, cached. Use it only for names from code: the cache must not hold users' text."""
    return sense_of_text(name)


def sense_of_text(text: str | None) -> Sense:
    """The senses of a text's words. Negation counts: `not useful` is `BAD`, and `no_errors` is `GOOD`."""
    words = words_of(text)
    sense, negated = Sense.NONE, False
    for word in words:
        own = _sense_of_word(word)
        if word in _NEGATIONS:
            negated = True
        elif negated and own & (Sense.GOOD | AGAINST):
            own, negated = Sense.BAD if own & Sense.GOOD else Sense.GOOD, False
        sense |= own
    if not _NEEDS.isdisjoint(words):  # `needs_approval` asks for a verdict, and is not one
        sense &= ~(Sense.GOOD | Sense.JUDGE | Sense.NOTE)
    if is_exit_code(words):
        return Sense.FAULT
    if sense & Sense.FAULT and words[-1] == "free":
        return Sense.GOOD
    if sense & Sense.GOOD and len(words) > 1:
        # "correct" is a verb here
        if words[0] == "correct" or words[-2:] in (["self", "correct"], ["auto", "correct"]):
            return sense & ~Sense.GOOD | Sense.REDO
        if _sense_of_word(words[-1]) & Sense.GOOD and _NEGATIONS.isdisjoint(words):
            return sense & ~(Sense.FAULT | Sense.REDO | Sense.FIX)  # as in `errors_resolved`
    return sense


def _sense_of_word(word: str) -> Sense:
    """One word's sense.

    `unsafe` is the opposite of `safe`; `reviewer` and `validation` follow their verbs.
    """
    if word in _SENSE_OF:
        return _SENSE_OF[word]
    if (form := _OPPOSITE.fullmatch(word)) and _SENSE_OF.get(form[1]) is Sense.GOOD:
        return Sense.BAD
    if form := _DERIVED.fullmatch(word):
        return (_SENSE_OF.get(form[1]) or _SENSE_OF.get(f"{form[1]}e") or Sense.NONE) & _DOING
    return Sense.NONE


def is_exit_code(words: list[str]) -> bool:
    return "".join(words).endswith(("exitcode", "returncode"))


def known_words(text: str) -> str:
    """Only the known words of a text, which are safe to store: `end with errors` gives `errors`."""
    return " ".join(word for word in words_of(text) if word in _NEGATIONS or _sense_of_word(word))


def stance(sense: Sense) -> bool | None:
    """Whether a label or a verdict speaks for the work. `approved_after_max_tries` does not."""
    if sense & (AGAINST | Sense.LIMIT | Sense.QUIT):
        return False
    return True if sense & Sense.GOOD else None


def stance_of_text(text: str) -> bool | None:
    """The `stance` of a text of one or two words. A longer one, such as `good, but shorter`, has none."""
    is_short = len(text) <= LONGEST_VERDICT and len(text.split()) <= 2
    return stance(sense_of_text(text)) if is_short else None


@lru_cache(maxsize=4096)
def counts_tries(name: str) -> bool:
    """Whether a name counts tries: `retry_count` and `MAX_ROUNDS` do, and `max_tokens` does not."""
    words = set(words_of(name))
    if not sense_of(name) & (Sense.COUNT | Sense.LIMIT):
        return False
    if words <= {"count", "counter", "limit", "max"}:
        return True
    specific = words - {"count", "num", "number"}
    return any(_sense_of_word(word) & (Sense.COUNT | Sense.REDO | Sense.JUDGE) for word in specific)
