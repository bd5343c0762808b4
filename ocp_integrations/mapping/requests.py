"""Model requests, each counted once.

One request can be reported several times: by a framework's hook, by the framework's span and by a span of
the provider's client inside that. The outermost report stays, and takes in what the others know.
"""

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from ocp_integrations.cost.repeats import combined, totals
from ocp_integrations.cost.tokens import UNMETERED, Reply, Requested
from ocp_integrations.mapping.facts import RequestEnded, RequestSent


class Request(Struct, eq=False, gc=False):
    sent: RequestSent
    reply: Reply = UNMETERED
    ended: int | None = None
    duplicate: bool = False
    paired: bool = False  # a report inside this one has been found to repeat it

    @property
    def requested(self) -> Requested:
        return Requested(self.sent.model, self.sent.provider, self.sent.effort)

    def asked_for(self, surer: Requested, otherwise: Requested) -> None:
        model, provider, effort = (first or second for first, second in zip(surer, otherwise, strict=True))
        self.sent = replace(self.sent, model=model, provider=provider, effort=effort)


# An outer report and an inner one that may be of the same request.
Pair = tuple[Request, Request]
# Spans that no hook has repeated, by step and token totals.
Unclaimed = dict[tuple[int | None, tuple[int, int]], tuple[Request, ...]]


class Requests(Struct):
    _unclaimed: Unclaimed = {}  # carries over from a run's earlier facts, and is brought up to date
    by_key: dict[int, Request] = {}
    _any_secondhand: bool = False

    def send(self, fact: RequestSent) -> Request:
        request = self.by_key[fact.request] = Request(fact)
        if fact.secondhand:
            self._any_secondhand = True
        return request

    def end(self, fact: RequestEnded) -> None:
        request = self.by_key[fact.request]
        request.reply, request.ended = fact.reply, fact.at
        if fact.requested is not None:
            request.asked_for(fact.requested, request.requested)

    def mark_duplicates(self) -> None:
        if self._any_secondhand:
            self._merge_nested_spans()
            _merge(list(_side_by_side(self.by_key.values())), _could_be_hooked)
        if self._any_secondhand or self._unclaimed:
            self._drop_late_repeats()

    def _drop_late_repeats(self) -> None:
        """`run.usage(response)` tells of a request only after its span has ended."""
        for request in self.by_key.values():
            if request.duplicate or not request.reply.tokens:
                continue
            key = request.sent.step, totals(request.reply.tokens)
            spans = self._unclaimed.get(key, ())
            if request.sent.secondhand:
                self._unclaimed[key] = (*spans, request)
            elif not request.paired and (span := next(_repeated_by(request, spans), None)):
                span.reply, request.duplicate = combined(request.reply, span.reply), True
                self._unclaimed[key] = tuple(each for each in spans if each is not span)

    def _merge_nested_spans(self) -> None:
        inside: dict[int, list[Request]] = {}
        for key, outer in reversed(self.by_key.items()):
            # Latest first: of several tries, the last is the one that the outer span describes.
            if inner := inside.pop(key, []):
                _merge([(outer, each) for each in inner], _could_be_nested)
            if outer.sent.within is not None:
                left = [each for each in (*inner, outer) if not each.duplicate]
                inside.setdefault(outer.sent.within, []).extend(left)


def _side_by_side(requests: Iterable[Request]) -> Iterator[Pair]:
    """Each hook's report with each span's that was in flight at the same time."""
    hooks: list[Request] = []
    spans: list[Request] = []
    for request in requests:
        if request.duplicate or request.reply.kind == "replayed":
            continue
        own, others = (spans, hooks) if request.sent.secondhand else (hooks, spans)
        others[:] = [each for each in others if each.ended is None or each.ended >= request.sent.at]
        for other in others:
            yield (other, request) if request.sent.secondhand else (request, other)
        own.append(request)


def _merge(pairs: list[Pair], could_be_same: Callable[[Request, Request], bool]) -> None:
    """Pair reports one to one, on the best evidence first."""
    _merge_where(pairs, _same_counts)
    _drop_sums(pairs)
    _merge_where(pairs, _same_response)
    _merge_where(pairs, lambda outer, inner: _same_outcome(outer, inner) and could_be_same(outer, inner))
    _merge_where(pairs, could_be_same)


def _unpaired(pairs: list[Pair]) -> Iterator[Pair]:
    return (pair for pair in pairs if not (pair[0].paired or pair[1].duplicate))


def _merge_where(pairs: list[Pair], is_same: Callable[[Request, Request], bool]) -> None:
    for outer, inner in _unpaired(pairs):
        if is_same(outer, inner):
            outer.reply = combined(outer.reply, inner.reply)
            outer.asked_for(outer.requested, inner.requested)
            inner.asked_for(outer.requested, inner.requested)  # or its spelling counts as a second model
            outer.paired = inner.duplicate = True


def _drop_sums(pairs: list[Pair]) -> None:
    """A report that adds up several requests gives way to them, since each is priced on its own."""
    parts: dict[Request, list[tuple[int, int]]] = {}
    for outer, inner in _unpaired(pairs):
        if inner.reply.tokens and inner.sent.step == outer.sent.step:
            parts.setdefault(outer, []).append(totals(inner.reply.tokens))
    for outer, counts in parts.items():
        if outer.reply.tokens and totals(outer.reply.tokens) == tuple(map(sum, zip(*counts, strict=True))):
            outer.paired = outer.duplicate = True


def _same_counts(outer: Request, inner: Request) -> bool:
    ours, theirs = outer.reply.tokens, inner.reply.tokens
    return ours is not None and theirs is not None and totals(ours) == totals(theirs)


def _same_response(outer: Request, inner: Request) -> bool:
    return outer.reply.response_id is not None and outer.reply.response_id == inner.reply.response_id


def _same_outcome(outer: Request, inner: Request) -> bool:
    return (outer.reply.kind, not outer.reply.tokens) == (inner.reply.kind, not inner.reply.tokens)


def _could_be_nested(outer: Request, inner: Request) -> bool:
    ours, theirs = outer.reply, inner.reply
    if ours.tokens and (theirs.kind == "refused" or (ours.response_id and theirs.response_id)):
        return False
    # One may carry a prefix, as in "openai/gpt-5".
    shorter, longer = sorted((outer.sent.model or "", inner.sent.model or ""), key=len)
    return longer.endswith(shorter)


def _repeated_by(hook: Request, spans: Iterable[Request]) -> Iterator[Request]:
    return (span for span in spans if _same_response(hook, span) or _could_be_nested(hook, span))


def _could_be_hooked(hook: Request, span: Request) -> bool:
    """No parent ties a span to a hook, so two bills that differ in both counts are two requests."""
    ours, theirs = hook.reply.tokens, span.reply.tokens
    if ours and theirs and totals(ours)[0] != totals(theirs)[0] and ours.output != theirs.output:
        return False
    # A hook can make a step for a bare model call, which the span cannot find.
    return span.sent.step in (hook.sent.step, None) and _could_be_nested(hook, span)


def unsent(fact: RequestEnded) -> RequestSent:
    """Stands in for a start that lies in another document."""
    return RequestSent(fact.at, fact.request, None, None, None, None, False)
