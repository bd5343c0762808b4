"""The handle on a model request."""

from weakref import ref

from ocp_integrations.cost.tokens import REPLAYED, UNMETERED, Reply, Requested
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping.facts import RequestEnded, RequestSent
from ocp_integrations.recording.bookkeeping import Leftovers
from ocp_integrations.recording.context import announced_request, block_limits
from ocp_integrations.recording.limits import telling_block_limits
from ocp_integrations.recording.live import LiveRun
from ocp_integrations.recording.metrics import count_requests

# Both hold the latest replies that the meter read, by `_fingerprint`. `_metered` has the ids of the runs
# that each counts in, and `_strays` the requests that were made outside any run.
_metered: Leftovers[int, tuple[str, ...]] = Leftovers(10_000)
_strays: Leftovers[int, "Request"] = Leftovers(1000)
_MOST_RUNS_ALIKE = 256  # equal replies without ids, as when each run embeds the same text
_POSSIBLE_REPEAT = Reply(partial=True, gap="possible_repeat")


class Request:
    """One report of a model request. Until `end` gives it usage, it counts as unmetered."""

    __slots__ = (
        "__weakref__",
        "_is_poll",
        "_on_wire",
        "_tell",
        "is_open",
        "key",
        "run",
        "seen_on_wire",
        "started_us",
        "step_key",
        "wire_reply",
    )

    def __init__(
        self,
        run: LiveRun,
        step_key: int | None,
        model: str | None,
        provider: str | None,
        effort: str | None,
        secondhand: bool = False,
        within: int | None = None,
        on_wire: bool = False,
        by_hand: bool = False,
    ) -> None:
        self.run, self.step_key, self.is_open = run, step_key, True
        self.started_us, self.key = at, key = run.now(), run.new_key()
        self._on_wire, self._is_poll = on_wire, secondhand
        self.seen_on_wire = False  # whether the meter saw an HTTP request leave while this report was open
        self.wire_reply = UNMETERED  # the last reply that the meter read while this report was open
        self._tell = telling_block_limits(run) if block_limits.get() else run.tell
        if not (on_wire or by_hand):
            announced_request.set(ref(self))
        if step_key is None:  # else its call has said so
            run.has_work = True
        self._tell(
            RequestSent(at, key, step_key, model, provider, effort, secondhand, within, on_wire, by_hand)
        )

    def end(self, reply: Reply = UNMETERED, requested: Requested | None = None) -> None:
        """Report how the request ended. `requested` gives the model, if it was not known at the start."""
        run, self.is_open = self.run, False
        self._tell(RequestEnded(run.now(), self.key, reply, requested))
        if self._on_wire and reply.tokens:
            self._remember(reply)
        if run.draft.options.get("metrics"):
            count_requests(run)
        if not run.holds:
            run.save_if_closed()

    def already_read(self, response_id: object) -> Reply | None:
        """The meter's reply with this id, if it has the whole usage. A hook then need not parse it."""
        reply = self.wire_reply
        is_whole = reply.tokens is not None and not reply.partial
        return reply if is_whole and response_id and reply.response_id == response_id else None

    def _remember(self, reply: Reply) -> None:
        draft = self.run.draft
        key = _fingerprint(draft.options, reply)
        if self.run.is_stray and reply.response_id:
            _strays.keep(key, self)
        elif draft.id not in (runs := _metered.get(key, ())) and not (runs and self._is_poll):
            _metered.keep(key, (draft.id, *runs[:_MOST_RUNS_ALIKE]))


def claim(run: LiveRun, response: Reply) -> Reply:
    """The reply to record in `run` for a response given to `usage()`, which another run may have metered.

    A response stays with the run that sent it, unless it was sent outside any run. One without an id may be
    another request with the same counts, so it is marked `possible_repeat`.
    """
    key = _fingerprint(run.draft.options, response)
    if stray := _strays.pop(key, None):
        stray.end(REPLAYED)
    runs = _metered.get(key)
    if runs is None or run.id in runs:
        return response
    return REPLAYED if response.response_id else _POSSIBLE_REPEAT if response.usd is None else response


def _fingerprint(options: Json, reply: Reply) -> int:
    """A reply's identity. It includes the counts, since some local servers have only a thousand ids."""
    tokens = reply.tokens
    counts = tokens and (tokens.all_input, tokens.output)
    return hash((options["output"], reply.response_id or reply.model, counts))
