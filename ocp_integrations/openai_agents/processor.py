"""`OCPProcessor`, and the processor that records for `install()` and blocks."""

import atexit
import weakref
from collections.abc import Iterable
from functools import cache
from typing import Any, Unpack

from agents import Agent
from agents.tracing import Span, Trace, TracingProcessor

from ocp_integrations.openai_agents import internals, provider, spans
from ocp_integrations.openai_agents.scopes import Setup
from ocp_integrations.shim import (
    Listeners,
    Options,
    RunRecorder,
    add_locator,
    fallback_recorder,
    flush,
    guarded,
    has_limit,
    logger,
    warn_once,
)

_TRACING_DISABLED = (
    "Tracing is disabled in the OpenAI Agents SDK, so OCPProcessor records nothing. Remove "
    "set_tracing_disabled(True) or OPENAI_AGENTS_DISABLE_TRACING. To keep traces from going to OpenAI, "
    "call set_trace_processors([OCPProcessor()]) instead."
)
_NOT_REGISTERED = (
    "OCPProcessor recorded nothing, and is not among the OpenAI Agents SDK's trace processors. Add it with "
    "add_trace_processor, after any code or instrumentation that calls set_trace_processors."
)
_FLUSH_SECONDS = 10  # `flush_traces()` takes no timeout, and a store can be down

_processors: Listeners[weakref.ref["OCPProcessor"]] = Listeners()
_never_called: list["OCPProcessor"] = []  # holds the newest processor until one of ours is given a trace


class _Processor(TracingProcessor):
    """Records with the newest registered `OCPProcessor`, else for `install()` or an open run."""

    _why_not = "the hook for blocks: it began outside `ocp.run()`, and no `ocp.install()` is open"

    @guarded
    def on_trace_start(self, trace: Trace) -> None:
        run = spans.trace_started(trace, self._choose_setup)
        if run is None:
            logger.debug("%s is left out by %s.", trace.trace_id, self._why_not)
        elif has_limit(run):
            provider.stand_in()

    on_trace_end = staticmethod(guarded(spans.trace_ended))
    on_span_end = staticmethod(guarded(spans.span_ended))
    on_model_call_start = staticmethod(guarded(spans.model_call_started))

    @guarded
    def on_span_start(self, span: Span[Any]) -> None:
        spans.span_started(span, self._choose_setup)

    @guarded
    def force_flush(self) -> None:
        flush(_FLUSH_SECONDS)

    def shutdown(self) -> None:
        """Do nothing: open runs are written by our own exit hook, which no other processor can hold up."""

    def _choose_setup(self) -> Setup | None:
        # Include `self`: a processor behind the host's own wrapper is not in the SDK's list.
        registered = (self, *(internals.registered_processors() or ()))
        candidates = [each for each in registered if isinstance(each, OCPProcessor)]
        if candidates:
            _never_called.clear()
        newest = _processors.newest(lambda each: each() in candidates)
        if newest and (processor := newest()):
            return processor._setup if processor._setup.recorder.enabled else None
        recorder = fallback_recorder() if self is _fallback else None
        return Setup(recorder, is_fallback=True) if recorder else None


class OCPProcessor(_Processor):
    """Writes each trace of the OpenAI Agents SDK as one OCP document.

    Give it to `add_trace_processor`, or to `set_trace_processors` to also stop the SDK's upload of traces
    to OpenAI. Of several registered processors, the newest records.

    Args:
        agents: Declares the workflow: these agents and all that they reach, whichever one a call starts
            from. By default it is what the starting agent reaches.
        **options: Any option of `ocp.run()`, such as `output`, `labels` or `max_usd`. `labels_from` names
            keys of a trace's metadata.

    Example:
        ```python
        set_trace_processors([OCPProcessor(labels_from=["tenant"], max_usd=0.50)])
        Runner.run_sync(agent, "Hello", run_config=RunConfig(trace_metadata={"tenant": "acme"}))
        ```
    """

    _why_not = "an OCPProcessor: it is closed, or OCP_DISABLED is set"

    def __init__(self, *, agents: Iterable[Agent[Any]] | None = None, **options: Unpack[Options]) -> None:
        declared = _checked_agents(agents)
        self._setup = Setup(RunRecorder(**options), declared)
        self._listed = weakref.ref(self, _processors.remove)
        _processors.add(self._listed)
        _watch_process()
        if self._setup.recorder.enabled:
            _never_called[:] = [self]
            if internals.tracing_disabled():
                warn_once("openai-agents tracing", _TRACING_DISABLED)

    def close(self) -> None:
        """Record no further traces. Those in progress are still written when they end."""
        if self in _never_called:
            _explain_silence()
            _never_called.clear()
        _processors.remove(self._listed)
        self._setup.recorder.close()


_fallback = _Processor()


def attach() -> None:
    """Record traces under `install()` and inside open runs, whichever processors the host sets."""
    _watch_process()
    provider.keep_registered(_fallback)
    if internals.tracing_disabled():
        logger.debug("Tracing is disabled in the OpenAI Agents SDK: its spend is recorded, but no agents.")


def detach() -> None:
    """Undo `attach`. While a trace is in progress our processor stays, and takes no new ones."""
    if not spans.any_in_progress():
        provider.step_aside()


@cache
def _watch_process() -> None:
    add_locator(spans.locate, stays_in_tasks=True)
    atexit.register(_explain_silence)


@guarded
def _explain_silence() -> None:
    """Say why nothing was recorded. The host may have disabled tracing or replaced the processors."""
    if not _never_called:
        return
    registered = internals.registered_processors()
    if internals.tracing_disabled():
        warn_once("openai-agents tracing", _TRACING_DISABLED)
    elif registered is not None and not any(isinstance(each, OCPProcessor) for each in registered):
        warn_once("openai-agents processors", _NOT_REGISTERED)


def _checked_agents(agents: Iterable[Agent[Any]] | None) -> tuple[Agent[Any], ...]:
    if agents is None:
        return ()
    given = tuple(agents) if isinstance(agents, Iterable) else ()
    if not given or not all(isinstance(each, Agent) for each in given):
        raise TypeError("agents must be a list of one or more Agent objects")
    return given
