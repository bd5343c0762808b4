"""Model requests, each counted once.

One request can be reported by the meter, which saw it on the wire, by a framework's hook, by any number of
spans and by hand. The wire's report counts; without one, the outermost does. Each report is matched as it
ends, so running totals and the document come to the same result.
"""

from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from msgspec import Struct, field
from msgspec.structs import replace

from ocp_integrations.cost import repeats
from ocp_integrations.mapping import same_request as same
from ocp_integrations.mapping.facts import RequestEnded, RequestSent
from ocp_integrations.mapping.same_request import RequestReport

_MOST_SUMMED = 10_000  # the most requests that one `usage()` call can be matched to as their sum


class RequestMatcher(Struct):
    """Reads a run's request facts in order, and matches the reports that describe the same request.

    Attributes:
        by_key: Every report.
        changed: Those that were added or revised. Whoever keeps running sums empties it.
    """

    by_key: dict[int, RequestReport] = {}
    changed: list[RequestReport] = []
    _clock: int = 0
    _only_hooks: bool = True  # hooks never repeat each other, so nothing needs matching while this holds
    _wires: list[RequestReport] = []  # the meter's reports, in order of their start
    _batches: list[RequestReport] = []  # that were submitted
    _wire_models: set[str | None] = set()
    # The reports that repeat no other so far, in order of their end.
    _hooks: dict[RequestReport, None] = {}
    _spans: dict[RequestReport, None] = {}
    _by_hand: dict[RequestReport, None] = {}
    _inside: dict[int, list[RequestReport]] = {}  # HTTP requests, by the report that they were sent in
    _counted_as: dict[RequestReport, list[RequestReport]] = {}
    # by an open span's key: the hook that a span inside it was matched to
    _hook_around: dict[int, RequestReport] = {}
    _by_id: dict[str, RequestReport] = {}
    _seen: same.ByCounts = field(default_factory=same.ByCounts)  # the reports from the meter and from spans
    _given: same.ByCounts = field(default_factory=same.ByCounts)

    def send(self, fact: RequestSent) -> RequestReport:
        self._clock += 1
        request = self.by_key[fact.request] = RequestReport(fact, first=self._clock)
        self.changed.append(request)
        if fact.on_wire or fact.secondhand or fact.by_hand:
            self._only_hooks = False
        if fact.on_wire and not fact.secondhand:
            self._wires.append(request)
            if fact.within is not None and (report := self.by_key.get(fact.within)):
                self._inside.setdefault(fact.within, []).append(request)
                if report.ended is None and same.may_name_one_model(report, request):
                    self._enclose(report, request)
        return request

    def end(self, fact: RequestEnded) -> None:
        """Record a request's end, and match it to other reports. A later end corrects an earlier one."""
        self._clock += 1
        request = self.by_key[fact.request]
        was_merged = request.ended is not None and request in self._counted_as
        request.reply = request.own_reply = fact.reply
        request.ended, request.last = fact.at, self._clock
        self.changed.append(request)
        if fact.requested is not None:
            sent, (model, provider, effort) = request.own_sent or request.sent, fact.requested
            model, provider, effort = model or sent.model, provider or sent.provider, effort or sent.effort
            request.sent = request.own_sent = replace(sent, model=model, provider=provider, effort=effort)
        if request.repeats:
            request.take_in_repeats()
        if self._only_confirms(request, fact):
            return
        if was_merged:
            self._merge(request, into=self._counted_as[request])
        elif not self._only_hooks:
            self._match(request)
        self._keep(request)
        if fact.reply.response_id is not None and (request.sent.by_hand or not request.duplicate):
            self._by_id[fact.reply.response_id] = request
        elif fact.reply.response_id is not None and any(x.is_span for x in self._counted_as.get(request, ())):
            # The span that counts in its place may have no id.
            self._by_id.setdefault(fact.reply.response_id, request)

    def mark_duplicates(self) -> None:
        """Match the reports that never ended. Call it after the last fact."""
        for request in () if self._only_hooks else reversed(self.by_key.values()):
            if request.ended is None and request.repeats:
                request.take_in_repeats()
            if request.ended is None and not (request.sent.on_wire or request.duplicate):
                self._match(request)
                request.last = self._clock + 1
                self._keep(request)

    def _enclose(self, report: RequestReport, wire: RequestReport) -> None:
        """Treat an open report as a repeat of the HTTP request inside it, until its own end says more."""
        if report in self._counted_as:  # this is another try
            self._merge(report, into=[wire])
        else:
            self._counted_as[report], wire.repeats, report.duplicate = [wire], (report,), True
            self.changed.append(report)

    def _only_confirms(self, report: RequestReport, end: RequestEnded) -> bool:
        """Whether a report ends with the same reply as its only HTTP request, as most hooks' do."""
        inside = self._inside.get(end.request)
        if inside is None or len(inside) > 1 or end.requested is not None or end.reply.tokens is None:
            return False
        return inside[0].own_reply == end.reply and inside[0].repeats == (report,)

    def _keep(self, report: RequestReport) -> None:
        """Index a report that counts, so that a later report of the same request can find it."""
        sent = report.sent
        if report.duplicate or report.reply.kind == "replayed":
            return
        if sent.on_wire:
            self._wire_models.update((sent.model, report.reply.model, (report.own_sent or sent).model))
            self._seen.add(report)
            if report.reply.gap == "batch":
                self._batches.append(report)
        elif sent.by_hand:
            self._by_hand[report] = None
            self._given.add(report)
        elif sent.secondhand:
            self._spans[report] = None
            self._seen.add(report)
        elif not report.repeats:
            self._hooks[report] = None

    def _match(self, report: RequestReport) -> None:
        sent = report.sent
        if report.reply.kind == "replayed":  # a cache answered, or the request never left the process
            self._merge(report, into=[])
            report.duplicate = sent.on_wire
        elif sent.on_wire and not sent.secondhand:
            self._take_in_given(report)
            self._take_in_spans(report)
        elif sent.on_wire:  # a poll: only the run that started the response pays for it
            self._merge(report, into=self._with_same_id(report))
            report.duplicate = True
        elif sent.by_hand:
            self._merge(report, into=self._given_again(report))
        else:
            self._merge(report, into=self._wires_under(report))
            if not (report.duplicate or self._pair_with_peer(report)):
                self._merge(report, into=self._told_late(report))

    def _merge(self, report: RequestReport, into: list[RequestReport]) -> None:
        """Mark `report` as a repeat of `into`: one request, or several tries or parts.

        With an empty `into`, it counts by itself.
        """
        before = self._counted_as.pop(report, [])
        for counted in before:
            counted.repeats = tuple(x for x in counted.repeats if x.sent.request != report.sent.request)
        for counted in into:
            is_described = len(into) == 1 or (counted is into[-1] and counted.sent.on_wire)
            counted.repeats += (report if is_described else report.without_counts(),)
        for counted in dict.fromkeys(before + into):
            counted.take_in_repeats()
            self.changed.append(counted)
        if into:
            self._counted_as[report] = into
            for alone in (self._hooks, self._spans, self._by_hand):
                alone.pop(report, None)
            self._hooks.pop(into[0], None)
        report.duplicate = bool(into)
        self.changed.append(report)

    def _wires_under(self, report: RequestReport) -> list[RequestReport]:
        """The HTTP requests that a hook's or a span's report stands for."""
        wires = same.tries_of(report, self._inside.get(report.sent.request, []))
        if not wires and self._wires and self._wires[-1].first > report.first:
            equal = chain(
                self._with_same_id(report), (x for x in self._seen.like(report) if not x.was_hooked)
            )
            own = (x for x in equal if x.sent.on_wire and x.first > report.first and same.near(x, report))
            wires = list(islice(own, 1)) or same.likeliest(report, self._wires_during(report))
        answered_otherwise = report.reply.is_metered and all(x.own_reply.kind != "billed" for x in wires)
        return [] if answered_otherwise else wires

    def _wires_during(self, report: RequestReport) -> list[RequestReport]:
        """The HTTP requests, sent since `report` began, that it may stand for.

        To bound the work, these are only the first few, and the first few that no hook has claimed.
        """
        start = bisect(self._wires, report.first, key=lambda wire: wire.first)
        during = [wire for wire in self._wires[start:] if same.near(wire, report)]
        unhooked = (wire for wire in during if not wire.was_hooked)
        return list(dict.fromkeys([*during[: same.MOST_COMPARED], *islice(unhooked, same.MOST_COMPARED)]))

    def _pair_with_peer(self, report: RequestReport) -> bool:
        """Where the meter saw nothing, pair a span with the hook or span around it. True if it did."""
        if hook := self._hook_around.pop(report.sent.request, None):
            self._merge(report, into=[hook])
            return True
        equal = (x for x in self._seen.like(report) if x.sent.secondhand and x.last > report.first)
        hooks = () if report.is_hook else same.ended_during(report, self._hooks)
        peers = dict.fromkeys(chain(same.ended_during(report, self._spans), islice(equal, 1), hooks))
        pairs = [pair for peer in peers if peer is not report and (pair := self._as_pair(report, peer))]
        inners = [inner for outer, inner in pairs if outer is report and inner.sent.step == outer.sent.step]
        parts = [inner for inner in inners if inner.reply.tokens]
        if len(parts) > 1 and repeats.adds_up(report.reply, [each.reply for each in parts]):
            self._merge(report, into=parts)  # the inner spans count, so that each is priced on its own
            return True
        # A span around several tries describes the last. Concurrent hooks are paired with spans in order.
        best = same.best_pair(pairs if report.sent.secondhand else pairs[::-1])
        if best is None and report.sent.secondhand:
            best = next(((peer, report) for peer in peers if same.are_siblings(peer, report)), None)
        if best is None:
            return False
        outer, inner = best
        self._merge(inner, into=[outer])
        if outer.is_hook and inner.sent.within is not None:
            self._hook_around[inner.sent.within] = outer
        return True

    def _as_pair(self, one: RequestReport, other: RequestReport) -> same.Pair | None:
        outer, inner = sorted((one, other), key=lambda each: (not each.is_hook, each.first))
        if other.sent.on_wire or any(each.sent.secondhand for each in outer.repeats):
            return None
        around: RequestReport | None = inner
        while around is not None and around is not outer:
            around = None if around.sent.within is None else self.by_key.get(around.sent.within)
        return (outer, inner) if outer.is_hook or around else None

    def _told_late(self, report: RequestReport) -> list[RequestReport]:
        """The earlier report that this hook or span repeats, though it began after the request had ended."""
        if report.repeats and report.is_hook:
            return []
        if not report.is_hook and (found := self._with_same_id(report)):
            return found
        earlier = chain(self._with_same_id(report), self._seen.like(report))
        if report.is_hook:
            free = (each for each in earlier if not (each.is_hook or each.was_hooked))
        else:
            free = (x for x in earlier if same.has_room_for(x, report) or same.are_siblings(x, report))
        return list(islice((each for each in free if each.sent.step == report.sent.step), 1))

    def _given_again(self, given: RequestReport) -> list[RequestReport]:
        """The requests that a `usage()` call repeats."""
        if given.reply.service_tier == "batch" and self._batches:
            # Results do not name their batch, so they settle one only if no other is waiting.
            self._batches = [each for each in self._batches if not each.was_given]
            return self._with_same_id(given) or (self._batches[:] if len(self._batches) == 1 else [])
        equal = chain(
            self._with_same_id(given),
            (each for each in self._seen.like(given) if same.near(each, given) and not each.was_hooked),
            (each for each in self._seen.like(given) if same.near(each, given) or not each.was_hooked),
        )
        if found := list(islice(equal, 1)):
            return found
        on_wire = filter(None, self._wire_models)
        if given.names and not any(repeats.same_model(x, y) for y in on_wire for x in given.names):
            return []
        latest = islice(self._ungiven_wires(given), same.MOST_COMPARED)
        restated = (wire for wire in latest if same.restates(given, wire))
        return (
            same.summed_by(given, self._ungiven_wires(given))
            or list(islice(restated, 1))
            or self._estimated_by(given, islice(reversed(self._wires), same.MOST_COMPARED))
        )

    def _estimated_by(self, given: RequestReport, wires: Iterable[RequestReport]) -> list[RequestReport]:
        if estimated := same.estimated_by(given, wires):
            given.reply = replace(given.reply, gap="possible_repeat")
        return estimated

    def _take_in_given(self, wire: RequestReport) -> None:
        """Match an earlier `usage()` call to this HTTP request.

        The call can come before the reply's end, as with a stream's last chunk.
        """
        if not self._by_hand or wire.was_given:
            return
        during = (each for each in same.ended_during(wire, self._by_hand) if same.restates(each, wire))
        latest = list(islice(reversed(self._by_hand), same.MOST_COMPARED))
        estimates = (each for each in latest if self._estimated_by(each, [wire]))
        for given in chain(self._with_same_id(wire), self._given.like(wire), during, estimates):
            if given.sent.by_hand and not given.duplicate:
                self._merge(given, into=[wire])
                return

    def _take_in_spans(self, wire: RequestReport) -> None:
        """Match the spans that were made at a stream's last chunk, before the HTTP reply had ended."""
        for span in same.ended_during(wire, self._spans) if self._spans else ():
            is_like = repeats.same_counts(span.reply, wire.reply) and same.may_name_one_model(span, wire)
            is_late = span.first > wire.first and span.sent.step == wire.sent.step
            if is_like and is_late and same.has_room_for(wire, span):
                self._merge(span, into=[wire])

    def _with_same_id(self, report: RequestReport) -> list[RequestReport]:
        found = self._by_id.get(report.reply.response_id or "")
        if found is None or not repeats.same_response(found.reply, report.reply):
            return []
        while found in self._counted_as:
            found = self._counted_as[found][-1]
        return [] if found is report else [found]

    def _ungiven_wires(self, given: RequestReport) -> Iterator[RequestReport]:
        recent = islice(reversed(self._wires), _MOST_SUMMED)
        return (wire for wire in recent if same.near(wire, given) and not (wire.duplicate or wire.was_given))


def unsent(fact: RequestEnded) -> RequestSent:
    """A stand-in `RequestSent` for a request whose start is in another document."""
    return RequestSent(fact.at, fact.request, None, None, None, None, False)
