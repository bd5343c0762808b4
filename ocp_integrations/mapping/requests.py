"""Model requests, each counted once."""

from collections.abc import Iterable

from ocp_integrations.cost.tokens import UNMETERED
from ocp_integrations.mapping.facts import RequestEnded, RequestSent


class Request:
    reply = UNMETERED
    ended: int | None = None
    duplicate = False

    def __init__(self, sent: RequestSent) -> None:
        self.sent = sent


class Requests:
    def __init__(self) -> None:
        self.by_key: dict[int, Request] = {}
        self._any_secondhand = False

    def send(self, fact: RequestSent) -> Request:
        request = self.by_key[fact.request] = Request(fact)
        self._any_secondhand |= fact.secondhand
        return request

    def end(self, fact: RequestEnded) -> None:
        request = self.by_key[fact.request]
        request.reply, request.ended = fact.reply, fact.at

    def mark_duplicates(self) -> None:
        """Of a request that both a framework's hook and a span reported, keep the report with usage."""
        if not self._any_secondhand:
            return
        firsthand: dict[int | None, list[Request]] = {}
        for request in self.by_key.values():
            candidates = firsthand.setdefault(request.sent.step, [])
            if not request.sent.secondhand:
                candidates.append(request)
            elif twin := _twin(request, candidates):
                candidates.remove(twin)
                (twin if twin.reply.tokens is None and request.reply.tokens else request).duplicate = True


def _twin(report: Request, earlier: Iterable[Request]) -> Request | None:
    in_flight = [each for each in earlier if each.ended is None or each.ended >= report.sent.at]
    for request in in_flight:
        ours, theirs = request.reply, report.reply
        if ours.response_id and ours.response_id == theirs.response_id:
            return request
        if ours.tokens and theirs.tokens and ours.tokens.output == theirs.tokens.output:
            return request
    return next((each for each in in_flight if not (each.reply.tokens and report.reply.tokens)), None)


def unsent(fact: RequestEnded) -> RequestSent:
    """Stands in for a start that lies in another document."""
    return RequestSent(fact.at, fact.request, None, None, None, None, False)
