"""Model spans as requests. Any of them may repeat another report; the mapping counts each request once."""

from msgspec.structs import replace

from ocp_integrations.otel import conventions, quirks, usage
from ocp_integrations.otel.invocations import Invocation, place_within
from ocp_integrations.otel.usage import Attributes
from ocp_integrations.shim import (
    Outcome,
    Reply,
    Request,
    combined,
    fallback_recorder,
    has_limit,
    reply_of_error,
    warn_once,
    whereabouts,
)


class ModelSpan:
    # Whether a span inside this one has reported the try that is under way.
    try_reported = False

    def __init__(self, request: Request, step_key: int | None, invocation: Invocation | None) -> None:
        self.request = request
        self.step_key = step_key
        self.invocation = invocation

    def warn_if_unstoppable(self) -> None:
        """Warn of a model that the limit cannot stop.

        Only the meter can refuse a request, since the SDK swallows what a span processor raises.
        """
        request = self.request
        if self.invocation and not (request.seen_on_wire or self.try_reported) and has_limit(request.run):
            warn_once(
                "limit on an unseen model",
                "A model span came with no HTTP request that we saw. Its usage counts towards max_usd and "
                "max_requests, but they may not be able to stop that model.",
            )

    def end(
        self, stop: Outcome, attributes: Attributes, raised: BaseException | None, instrumentation: str
    ) -> Reply:
        reply = usage.reply_of(attributes, input_includes_cache=quirks.input_includes_cache(instrumentation))
        if not conventions.is_metered(attributes):
            reply = replace(reply, tokens=None)
        if reply.tokens and quirks.is_lower_bound(instrumentation, attributes):
            reply = replace(reply, partial=True)
        if reply.tokens is None and stop.ending != "finished":
            if conventions.has_error_status(attributes):
                reply = replace(reply, kind="refused")
            elif raised is not None:
                reply = combined(reply, reply_of_error(raised))
        if self.invocation is not None and (definitions := conventions.tool_definitions(attributes)):
            self.invocation.tool_definitions = definitions
        self.request.end(reply, usage.requested(attributes))
        return reply


def start_model_span(
    attributes: Attributes, parent: Invocation | None, outer: ModelSpan | None, may_be_native: bool = False
) -> ModelSpan | None:
    """Report a model span as a request. None if it is outside any run, or another part records it.

    `outer` is the model span that this one is directly nested in.
    """
    place = place_within(parent)
    run, step_key = (None, None) if place and place.run.is_open else whereabouts()
    invocation = place if run is None and isinstance(place, Invocation) else None
    if may_be_native and invocation is None and (run or place):
        return None  # the framework's own shim reports it, and knows its step
    if run is None and place is not None:  # if no run is open, one that has ended takes the spend
        run, step_key = place.run, place.step_key
    if run is None and fallback_recorder():  # under `install()`, the meter records the request
        return None
    if run is None:
        warn_once(
            "model span outside a run",
            "OCPSpanProcessor does not record a model span outside any agent, workflow or run. "
            "To record such calls, make them inside `with ocp_integrations.run():`.",
        )
        return None
    if invocation is not None:
        step_key = invocation.workplace().key
    within = None
    if outer is not None and outer.request.run is run and outer.step_key == step_key:
        outer.try_reported, within = True, outer.request.key
    request = Request(run, step_key, *usage.requested(attributes), secondhand=True, within=within)
    return ModelSpan(request, step_key, invocation)


def start_failed_try(attributes: Attributes, parent: Invocation | None, outer: ModelSpan) -> ModelSpan | None:
    """Report a failed try, for which Pydantic AI adds a span afterwards. None if it was reported already.

    Its usage is not part of the model span's.
    """
    reported, outer.try_reported = outer.try_reported, False
    return None if reported else start_model_span(attributes, parent, None)
