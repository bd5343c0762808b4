"""`ocp.run()`: all that runs inside the block is one document."""

from collections.abc import Awaitable, Callable
from contextvars import Token
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack
from weakref import ReferenceType, ref

from ocp_integrations._guard import guarded
from ocp_integrations.mapping.declared import Gate
from ocp_integrations.mapping.facts import Described
from ocp_integrations.recording import attaching, context
from ocp_integrations.recording.blocking import call_blocking, run_blocking
from ocp_integrations.recording.endings import Halt, LimitExceeded, Outcome, limit_behind, outcome_of
from ocp_integrations.recording.limits import BlockLimit, stopped_by
from ocp_integrations.recording.links import link_active_trace
from ocp_integrations.recording.live import LiveRun, Rank
from ocp_integrations.recording.options import (
    LIMIT_OPTIONS,
    Options,
    overrides_in,
    recording_disabled,
)
from ocp_integrations.recording.recorder import new_run, prepare, read_options, warn_of_disabled_limit
from ocp_integrations.recording.run import NO_RUN, Run, run_of


class _Entry:
    """The state of an open block. `end` is safe to repeat, and after an `__enter__` that was interrupted."""

    def __init__(self, live: LiveRun, owns_run: bool) -> None:
        self.live, self.owns_run = live, owns_run
        self.run_token: Token[LiveRun | None] | None = None
        self.limits_token: Token[tuple[BlockLimit, ...]] | None = None
        # holds the run open; using `self` would make a reference cycle that keeps the run alive
        self.key = object()

    @guarded
    def end(self, outcome: Outcome) -> None:
        context.current_place()  # lets a shim notice a call that was cancelled with no callback
        run_token, limits_token = self.run_token, self.limits_token
        self.run_token = self.limits_token = None
        if run_token:
            context.leave(context.block_run, run_token)
            around = context.block_run.get()
            if around is not None and not around.is_open:  # generators can leave blocks in any order
                context.block_run.set(None)
        if limits_token:
            context.leave(context.block_limits, limits_token)
        if self.owns_run:
            self._end_run(outcome)

    def _end_run(self, outcome: Outcome) -> None:
        """End the block's run. After a resume that the framework refused, it stays paused instead."""
        live = self.live
        if live.refused_resume and not live.has_work:
            live.resume(live.refused_resume)  # the block stands for that run, and has nothing to store
        elif live.refused_resume == live.id and outcome.ending == "failed":
            live.end("finished")  # which does not end paused work
        elif isinstance(outcome.error, live.refusal_errors):
            live.end("refused")
        else:
            live.end(*outcome)

    @guarded
    def release(self) -> None:
        attaching.release(self)
        self.live.release(self.key)


class _WatchedExit:
    """An `__exit__` that tells its block if the `with` statement is over and the block is still open.

    A signal's exception, such as Ctrl-C or Celery's soft time limit, can land in `__enter__` or before the
    first line of `__exit__`, where no `try` reaches. Later blocks would then join a run that never ends.
    But the statement always lets go of the `__exit__` that it looked up, and a weak reference sees that.
    """

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, block: "Block | None", owner: type) -> Callable[..., Any]:
        if block is None:
            return self._method
        # a bound method would be freed before the call, which would fire the weak reference too early
        bound = partial(self._method, block)
        if block._entry is None:
            block._watch = ref(bound, block._interrupted)
        return bound


class Block:
    """What `ocp.run()` returns. Use it once, with `with` or `async with`."""

    def __init__(self, options: Options) -> None:
        self._ambient, self._given = call_blocking(read_options, options)
        self._entry: _Entry | None = None
        self._watch: ReferenceType[object] | None = None

    def __enter__(self) -> Run:
        if self._entry is not None:
            raise RuntimeError("this block is already open; call ocp.run() once for each `with`")
        if recording_disabled():
            warn_of_disabled_limit(self._given)
            return NO_RUN
        return self._open() or NO_RUN

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        stop = self._end(error)
        if self._entry is not None:
            self._entry.release()
        self._entry = self._watch = None
        _raise(stop, error)

    async def __aenter__(self) -> Run:
        return self.__enter__()

    def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> Awaitable[None]:
        stop, entry = self._end(error), self._entry
        released = None
        if entry is not None:  # a coroutine that is being closed cannot wait
            released = entry.release() if kind is GeneratorExit else run_blocking(entry.release)
        self._entry = self._watch = None
        return _raise_after(released, stop, error)

    if not TYPE_CHECKING:
        __exit__, __aexit__ = _WatchedExit(__exit__), _WatchedExit(__aexit__)

    @guarded
    def _open(self) -> Run:
        around, _ = context.whereabouts()
        live = around or new_run(self._ambient)
        entry = self._entry = _Entry(live, owns_run=around is None)
        given = self._given
        if around and not LIMIT_OPTIONS.isdisjoint(given):
            limits = (*context.block_limits.get(), BlockLimit(live, given))
            entry.limits_token = context.block_limits.set(limits)
            given = {name: value for name, value in given.items() if name not in LIMIT_OPTIONS}
        rank = Rank.INNER_BLOCK if around and context.block_run.get() is around else Rank.BLOCK
        live.tell(Described(live.now(), int(rank), {}, overrides_in(given)))  # also marks when the run began
        live.add_options(rank, given)
        if "gates" in given:
            live.watchers.setdefault(Gate, given["gates"])  # with the predicates, which facts cannot hold
        live.hold(entry.key)
        entry.run_token = context.block_run.set(live)
        call_blocking(prepare, entry, live.draft.options)
        attaching.attach_frameworks(entry)
        link_active_trace(live)
        return run_of(live)

    def _end(self, error: BaseException | None) -> LimitExceeded | None:
        """End the block, and return the `LimitExceeded` to raise if a limit stopped it."""
        entry = self._entry
        if entry is None:
            return None
        stop = stopped_by(entry.live)
        reached = stop or limit_behind(error)  # the error may be an inner block's limit
        entry.end(Outcome("stopped", reached) if reached else outcome_of(error))
        # A `Halt` from an outer limit must keep unwinding, so it is not replaced here.
        return None if isinstance(error, Halt) and not entry.owns_run and stopped_by(entry.live) else stop

    def _interrupted(self, _: object) -> None:
        entry, self._entry, self._watch = self._entry, None, None
        if entry is not None:
            entry.end(Outcome("canceled"))
            entry.release()


def _raise(stop: LimitExceeded | None, error: BaseException | None) -> None:
    """Raise `stop` at the block's end, even if code inside caught or wrapped the refusal.

    Ctrl-C and cancellation take precedence.
    """
    if stop is None:
        return
    if isinstance(error, LimitExceeded):
        error.update(stop)  # keeps its traceback, and now counts the requests that were in flight
    elif error is None or isinstance(error, Exception):
        raise stop from error
    elif isinstance(error, Halt):
        raise stop from None


async def _raise_after(
    released: Awaitable[object] | None, stop: LimitExceeded | None, error: BaseException | None
) -> None:
    if released is not None:
        await released
    _raise(stop, error)


def run(**options: Unpack[Options]) -> Block:
    """Record all that runs in a `with` or `async with` block as one run. It needs no other set-up.

    Inside an open run, the block joins that run. Every set-up takes the options below, and None is the
    same as leaving one out.

    Args:
        **options: Any of the following.

    Keyword Args:
        output (str | PathLike): A folder, or an `s3://`, `gs://` or `az://` URL. Default: `ocp-runs`.
        spool (str | PathLike): The local folder for runs that wait for their upload.
        prices (Mapping | str | PathLike): Your own rates, aliases and discounts, or a TOML file of them.
        labels (Mapping): What to filter and group by, such as `{"tenant": "acme"}`.
        labels_from (str | Iterable[str]): Keys of the framework's own metadata that become labels.
        task (str | Mapping): The id of the piece of work, so that runs of it can be compared.
        acceptance (str | Iterable[str] | Mapping): The verdicts that must pass, or a full rule.
        variant (Mapping): What else makes this configuration different, such as `{"prompt": "v2"}`.
        provenance (str | Mapping): Who chose this configuration.
        gates (Mapping): The routers that judge, each with the node that repairs or a `Gate`.
        settings (Mapping): A node's model and effort, where they cannot be found.
        max_usd (float): Refuse further model requests once this many dollars are spent.
        max_requests (int): Refuse model requests beyond this many.
        metrics (bool | MeterProvider): Emit OpenTelemetry counters, to the global provider or this one.
        metric_labels (str | Iterable[str]): The labels that the counters carry. Default: none.
        privacy (str): `"metadata_only"` (the default), or `"full"` to keep error messages and feedback.
        watch_clients (bool): False leaves HTTP clients and threads unwrapped.
        on_document (Callable): Called with each `Document` that is written.

    Returns:
        A context manager that gives the `Run`.

    Raises:
        LimitExceeded: At the block's end, if a limit refused a request in it.

    Example:
        ```python
        with ocp.run(task="TICKET-42", acceptance=["tests"], max_usd=0.50) as run:
            result = graph.invoke(state)
            run.verdict("tests", run_tests(result), tier="verified")
        print(run.totals.usd)
        ```
    """
    return Block(options)
