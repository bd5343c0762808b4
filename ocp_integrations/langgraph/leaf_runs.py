"""The LangChain runs that are not attempts: calls of models, tools and retrievers."""

from typing import Any

from langchain_core.messages import ToolMessage

from ocp_integrations.langgraph.scopes import Scope, ambient_scope, places_off_context, stop_of
from ocp_integrations.langgraph.usage import asked_tier, reply_of, requested
from ocp_integrations.shim import (
    REPLAYED,
    Json,
    Place,
    Reply,
    Request,
    Step,
    Tokens,
    innermost,
    reply_of_error,
    run_blocking,
    watches_clients,
    with_lifetimes,
)

# The providers whose chat models send everything through an HTTP client that the meter watches.
_METERED = ("openai", "azure", "anthropic")


class NeverSent(Exception):
    """Ends a model call that LangChain announced but never sent, such as the rest of a failed batch."""


def place_in(outer: Scope) -> Place:
    return innermost(outer.workplace())


class Leaf(Scope):
    """The base of model and tool calls.

    Used directly for a retriever, of which only the requests are recorded.
    """

    __slots__ = ("outer",)
    kind = "leaf"

    def __init__(self, key: int, outer: Scope, place: Place) -> None:
        self.key, self.outer, self.place = key, outer, place
        self.tree = tree = outer.tree
        tree.add(key, self)
        tree.unfinished.add(key)
        ambient = ambient_scope()
        if ambient is None or ambient.place is not place:
            places_off_context[key] = place

    def end(self, outputs: Any, error: BaseException | None) -> None:
        key, tree = self.key, self.tree
        if key not in tree.unfinished:
            return
        tree.unfinished.discard(key)
        tree.request_tasks.pop(key, None)
        places_off_context.pop(key, None)
        run = self.place.run
        if is_late := not run.holds:
            run.hold()
        try:
            self._report(outputs, error)
        finally:
            if is_late:
                run_blocking(run.release)  # no caller is left to wait for the write
            self.outer.leaf_ended(key, error)

    def _report(self, outputs: Any, error: BaseException | None) -> None:
        pass


class ModelCall(Leaf):
    __slots__ = ("_provider", "_request", "_sent", "_tier")

    def __init__(
        self,
        key: int,
        outer: Scope,
        place: Place,
        messages: object,
        metadata: Json | None,
        invocation_params: Json | None,
    ) -> None:
        Leaf.__init__(self, key, outer, place)
        model, self._provider, effort = requested(metadata, invocation_params)
        # kept until the reply, for the cache lifetimes that it asks for
        self._sent: object = messages, invocation_params
        self._tier = asked_tier(invocation_params)
        self._request = Request(place.run, place.step_key, model, self._provider, effort)

    def _report(self, outputs: Any, error: BaseException | None) -> None:
        sent, self._sent = self._sent, None
        if isinstance(error, NeverSent) or (isinstance(error, ValueError | TypeError) and self._is_unsent()):
            self._request.end(REPLAYED)
            return
        if error is None:
            reply = reply_of(outputs, self._provider, self._tier, self._request)
        else:
            reply = reply_of_error(error)
        if reply.tokens and reply.tokens.cache_write:
            reply = with_lifetimes(reply, sent)
        self._request.end(REPLAYED if reply.tokens and self._passes_on(reply, reply.tokens) else reply)

    def _is_unsent(self) -> bool:
        """Whether no request left, as when a client rejects its arguments.

        Known only for metered providers.
        """
        request = self._request
        return self._provider in _METERED and watches_clients(request.run) and not request.seen_on_wire

    def _passes_on(self, reply: Reply, tokens: Tokens) -> bool:
        """Whether this reply only repeats that of an inner model, as a gateway's or a router model's does."""
        own = self._request.key, self._provider
        answer = self.place.step_key, reply.response_id, tokens.all_input, tokens.output
        key, provider = self.tree.replies.setdefault(answer, own)
        return key > own[0] and provider != own[1]


class ToolCall(Leaf):
    __slots__ = ("_name", "_started_us")

    def __init__(self, key: int, outer: Scope, place: Place, name: str) -> None:
        super().__init__(key, outer, place)
        self._name, self._started_us = name, place.run.now()
        places_off_context.pop(key, None)  # a tool sets the context for its own code

    def _report(self, outputs: Any, error: BaseException | None) -> None:
        ending = stop_of(error).ending
        if ending == "paused":  # it is called again on resume
            return
        says_error = isinstance(outputs, ToolMessage) and outputs.status == "error"
        if isinstance(step := self.place, Step):
            duration_us = step.run.now() - self._started_us
            step.used_tool(self._name, duration_us, failed=says_error or ending != "finished")
