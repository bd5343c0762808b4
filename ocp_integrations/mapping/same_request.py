"""A report of a model request, and whether two are of the same one, by step, model, counts and id."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice, takewhile
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from ocp_integrations.cost.repeats import (
    adds_up,
    are_two_responses,
    combined,
    completed,
    contradict,
    inputs,
    is_estimate,
    same_counts,
    same_model,
    same_response,
    totals,
)
from ocp_integrations.cost.tokens import CUT_SHORT, STANDARD_TIERS, UNMETERED, Reply
from ocp_integrations.mapping.facts import RequestSent

# Matches by id or counts use an index. Weaker evidence is sought only among this many of the nearest reports.
MOST_COMPARED = 50
_FIRST = attrgetter("first")
_BILLED_LATER = ("batch", "cache_storage", "job")


class RequestReport(Struct, eq=False, gc=False):
    """One report of a request. Its `sent` and `reply` are merged with those of its `repeats`."""

    sent: RequestSent
    reply: Reply = UNMETERED
    ended: int | None = None
    duplicate: bool = False  # another report counts in its place
    repeats: "tuple[RequestReport, ...]" = ()
    own_sent: RequestSent | None = None  # `sent` as it was before any repeat was merged in
    own_reply: Reply = CUT_SHORT
    # Sequence numbers of its start and its end among all reports. Unlike times, they never tie.
    first: int = 0
    last: int = 0

    @property
    def sent_as(self) -> str | None:
        """The model as the HTTP request named it, such as an Azure deployment."""
        return (self.own_sent or self.sent).model if self.sent.on_wire else None

    @property
    def names(self) -> list[str]:
        return list(filter(None, (self.sent.model, self.reply.model, self.sent_as)))

    @property
    def is_hook(self) -> bool:
        return not (self.sent.on_wire or self.sent.secondhand or self.sent.by_hand)

    @property
    def is_span(self) -> bool:
        return self.sent.secondhand and not self.sent.on_wire

    @property
    def was_hooked(self) -> bool:
        return any(each.is_hook for each in self.repeats)

    @property
    def was_given(self) -> bool:
        return any(each.sent.by_hand for each in self.repeats)

    def take_in_repeats(self) -> None:
        sent = self.own_sent = self.own_sent or self.sent
        reply, model, provider, effort = self.own_reply, sent.model, sent.provider, sent.effort
        for other in sorted(self.repeats, key=_FIRST):  # the outermost knows the provider
            theirs = other.sent
            if other.is_hook and theirs.model:  # a configuration names its models as the framework does
                model, effort = theirs.model, theirs.effort
            model, provider, effort = (
                model or theirs.model,
                provider or theirs.provider,
                effort or theirs.effort,
            )
            if other.ended is None:
                continue
            if sent.on_wire:
                reply = completed(reply, other.reply, is_meant=theirs.by_hand or theirs.on_wire)
            elif theirs.by_hand:
                reply = combined(other.reply, reply)
            else:
                reply = combined(reply, other.reply)
        self.reply, self.sent = reply, replace(sent, model=model, provider=provider, effort=effort)

    def without_counts(self) -> "RequestReport":
        """A copy with no usage.

        A report that covers several requests is merged into all but the last like this.
        """
        usd = 0.0 if self.sent.by_hand and self.reply.usd is not None else None
        return RequestReport(self.sent, Reply(usd=usd, partial=True), self.ended, first=self.first)


Pair = tuple[RequestReport, RequestReport]  # an outer report and an inner one


class ByCounts(Struct):
    """An index, by token counts, of the reports that a later one may repeat."""

    _by_input: dict[int, dict[RequestReport, None]] = {}
    _unindexed: list[tuple[RequestReport, Reply]] = []  # until a search, which most runs never make

    def add(self, report: RequestReport) -> None:
        self._unindexed.append((report, report.reply))

    def like(self, report: RequestReport) -> Iterator[RequestReport]:
        """The reports with the same counts and model as `report`, latest first."""
        for added, reply in self._unindexed:
            for count in inputs(reply):
                self._by_input.setdefault(count, {})[added] = None
        self._unindexed.clear()
        for count in inputs(report.reply):
            reports = self._by_input.get(count, {})
            for each in list(islice(reversed(reports), MOST_COMPARED)):
                if each.duplicate or each.was_given:
                    del reports[each]
                elif may_name_one_model(each, report) and _could_be_one(each, report):
                    yield each


def _could_be_one(one: RequestReport, other: RequestReport) -> bool:
    """Whether two reports have the same counts, and no response ids that tell them apart.

    Frameworks make up ids, so those count only if one report was given by hand.
    """
    is_given = one.sent.by_hand or other.sent.by_hand
    return same_counts(one.reply, other.reply) and not (
        is_given and are_two_responses(one.reply, other.reply)
    )


def ended_during(report: RequestReport, others: dict[RequestReport, None]) -> list[RequestReport]:
    """The last few of `others` that ended after `report` began, latest first."""
    return list(takewhile(lambda each: each.last > report.first, islice(reversed(others), MOST_COMPARED)))


def near(one: RequestReport, other: RequestReport) -> bool:
    """Whether two reports are from one step, or either has no known step."""
    return one.sent.step == other.sent.step or one.sent.step is None or other.sent.step is None


def name_one_model(one: RequestReport, other: RequestReport) -> bool:
    if one.sent.model and one.sent.model == other.sent.model:
        return True
    return any(same_model(ours, theirs) for ours in one.names for theirs in other.names)


def may_name_one_model(one: RequestReport, other: RequestReport) -> bool:
    return name_one_model(one, other) or not (one.names and other.names)


def tries_of(report: RequestReport, inside: list[RequestReport]) -> list[RequestReport]:
    """Of the HTTP requests sent from inside a hook or a span, those that it is about.

    A custom model may have a name of its own, and one that runs in the process may call another.
    """
    if len(inside) == 1 and name_one_model(report, inside[0]):
        return inside[:]
    tries = [wire for wire in inside if name_one_model(report, wire) or _could_stand_for(report, wire)]
    if not tries and inside and adds_up(report.reply, [wire.reply for wire in inside]):
        tries = inside
    # The report describes the last in the list, so put the answered ones last.
    return sorted(tries, key=lambda wire: wire.own_reply.is_metered)


def _could_stand_for(report: RequestReport, wire: RequestReport) -> bool:
    ours, theirs = report.reply, wire.own_reply
    if theirs.is_metered and not (theirs.tokens and theirs.tokens.output):  # embeddings, a rerank
        return same_counts(ours, theirs)
    return not (report.names and contradict(ours, theirs))


def likeliest(report: RequestReport, during: list[RequestReport]) -> list[RequestReport]:
    """Which HTTP requests a hook or span reports, of those sent from another context while it was open."""
    ours = report.reply
    counted = [wire for wire in during if wire.own_reply.tokens]
    if equal := [wire for wire in counted if same_counts(ours, wire.own_reply)]:
        return [min(equal, key=lambda wire: wire.was_hooked)]
    if adds_up(ours, [wire.own_reply for wire in counted]):
        return counted
    # A client can distort the counts, but a request that another hook accounts for exactly is not this one.
    named = [wire for wire in during if name_one_model(report, wire)]
    free = [wire for wire in named if not (report.is_hook and ours.tokens and _is_accounted_for(wire))]
    return sorted(free, key=lambda wire: (wire.was_hooked, wire not in counted))[:1]


def _is_accounted_for(wire: RequestReport) -> bool:
    return any(each.is_hook and same_counts(each.own_reply, wire.own_reply) for each in wire.repeats)


def restates(given: RequestReport, wire: RequestReport) -> bool:
    """Whether a report by hand gives the price of this HTTP request, or counts that its reply lacked."""
    ours, theirs = given.reply, wire.own_reply
    if wire.ended is None or ours.gap or not near(given, wire):
        return False
    if not ours.is_metered:
        return may_name_one_model(given, wire) and ours.kind == theirs.kind
    if theirs.kind != "billed" or not name_one_model(given, wire) or are_two_responses(ours, theirs):
        return False
    if theirs.gap in _BILLED_LATER:
        return ours.usd is not None
    if ours.tokens is None:
        return not theirs.is_metered or set(ours.units) <= set(theirs.units)
    return theirs.tokens is None or (theirs.partial and not contradict(ours, theirs))


def summed_by(given: RequestReport, latest_first: Iterator[RequestReport]) -> list[RequestReport]:
    """The latest HTTP requests, if a report by hand is their sum, as after a loop over batches.

    Gemini's and Anthropic's clients also join a long answer's requests into one response, which keeps one id.
    """
    if given.reply.tokens is None:
        return []
    parts = []
    input, output = totals(given.reply.tokens)
    for wire in latest_first:
        tokens = wire.own_reply.tokens
        if tokens is not None and may_name_one_model(given, wire):
            parts.append(wire)
            input, output = input - tokens.all_input, output - tokens.output
            if input <= 0:
                break
    ids = (None, *(wire.own_reply.response_id for wire in parts))
    return parts if input == output == 0 and given.reply.response_id in ids else []


def estimated_by(given: RequestReport, latest_first: Iterable[RequestReport]) -> list[RequestReport]:
    """The HTTP requests, one or the latest few, whose counts a report by hand estimates.

    Frameworks hide the usage of embeddings, so users guess it, for a text or for a batch: any count will do.
    The report could also be of another request, which the meter missed, so the caller marks the match.
    """
    ours = given.reply
    if not ours.tokens or ours.response_id or ours.usd is not None or ours.service_tier not in STANDARD_TIERS:
        return []
    parts, input, output = [], 0, 0
    for wire in latest_first:
        theirs = wire.own_reply.tokens
        if not theirs or wire.duplicate or wire.was_hooked or not near(given, wire):
            continue
        if not name_one_model(given, wire):
            continue
        if not (ours.tokens.output or theirs.output):
            return [wire]
        if not wire.was_given:
            parts.append(wire)
            input, output = input + theirs.all_input, output + theirs.output
            if is_estimate(ours.tokens, totals(theirs)):
                return [wire]
            if is_estimate(ours.tokens, (input, output)):
                return parts
    return []


def best_pair(pairs: list[Pair]) -> Pair | None:
    """The first of the (outer, inner) pairs with the strongest evidence of being one request."""
    return next((pair for is_same in _PAIRINGS for pair in pairs if is_same(*pair)), None)


def has_room_for(wire: RequestReport, span: RequestReport) -> bool:
    """Whether `wire` is an HTTP request that `span`, which began after it, can still be matched to.

    Each instrumentor makes one such span at most.
    """
    late = (each for each in wire.repeats if each.sent.secondhand and each.first > wire.first)
    return wire.sent.on_wire and all(_are_from_two_instrumentors(each, span) for each in late)


def _are_from_two_instrumentors(one: RequestReport, other: RequestReport) -> bool:
    """The sign is that only one has a response id: an instrumentor gives ids to all its spans or to none."""
    return (one.reply.response_id is None) != (other.reply.response_id is None)


def are_siblings(one: RequestReport, other: RequestReport) -> bool:
    """Whether these are two instrumentors' spans of one request."""
    if (
        not (one.is_span and other.is_span)
        or one.repeats
        or other.repeats
        or one.sent.within != other.sent.within
        or one.sent.step != other.sent.step
    ):
        return False
    return _are_from_two_instrumentors(one, other) and same_counts(one.reply, other.reply)


def _could_be_around(outer: RequestReport, inner: RequestReport) -> bool:
    ours, theirs = outer.reply, inner.reply
    if ours.tokens and (theirs.kind == "refused" or (ours.response_id and theirs.response_id)):
        return False
    # No parent link ties a span to a hook, so go by counts and steps. The span may have no step, since it
    # cannot find the one that a hook makes for a bare model call.
    if outer.is_hook and (contradict(ours, theirs) or inner.sent.step not in (outer.sent.step, None)):
        return False
    return may_name_one_model(outer, inner)


def _same_outcome(outer: RequestReport, inner: RequestReport) -> bool:
    return (outer.reply.kind, not outer.reply.tokens) == (inner.reply.kind, not inner.reply.tokens)


_PAIRINGS: tuple[Callable[[RequestReport, RequestReport], bool], ...] = (
    lambda outer, inner: same_counts(outer.reply, inner.reply),
    lambda outer, inner: same_response(outer.reply, inner.reply),
    lambda outer, inner: _same_outcome(outer, inner) and _could_be_around(outer, inner),
    _could_be_around,
)
