"""`RunRecorder`, through which every framework reports its calls."""

from functools import cached_property
from typing import Self, Unpack

from ocp_integrations._guard import guarded
from ocp_integrations._trouble import warn_once
from ocp_integrations.cost.loading import start_loading
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping.declared import NO_OVERRIDES, Workflow
from ocp_integrations.mapping.facts import CallStarted
from ocp_integrations.recording import attaching, context, process
from ocp_integrations.recording.blocking import call_blocking
from ocp_integrations.recording.bookkeeping import Listeners
from ocp_integrations.recording.context import Place
from ocp_integrations.recording.limits import note_limits
from ocp_integrations.recording.links import link_active_trace
from ocp_integrations.recording.live import LiveRun, Rank
from ocp_integrations.recording.metrics import start_metrics
from ocp_integrations.recording.options import (
    LIMIT_OPTIONS,
    Options,
    ambient_options,
    checked_options,
    overlay,
    overrides_in,
    portable_options,
    recording_disabled,
)
from ocp_integrations.recording.steps import Call

# What a nested call's options can still add to a run that someone else opened.
_ADDED_WHEN_NESTED = ("labels", "labels_from", "prices", "max_usd", "max_requests")
_OF_A_TASK = ("task", "acceptance", "provenance", "variant")
_LIMIT_WITHOUT_METER = (
    "With watch_clients=False, max_usd and max_requests hold only for the model calls that a framework "
    "reports. Providers' own clients, embeddings and retries are neither counted nor stopped."
)
_LIMIT_OVERRIDDEN = (
    "A set-up's max_usd or max_requests is not kept, because its call joined a run that has a higher one. "
    "To limit a part of a run, put `with ocp.run(max_usd=...):` around it."
)

# The recorders of `install()`. The newest one's options are the defaults of every run.
installed: Listeners["RunRecorder"] = Listeners()


class RunRecorder:
    """Records the calls of one framework or orchestrator. Make one, and share it between threads and runs.

    Bad options raise here. Nothing does I/O until a run's last call ends, which writes its document.
    It can be pickled, and then records in the other process with the same options.

    Args:
        **options: Any option of `ocp.run()`.

    Example:
        ```python
        recorder = ocp.RunRecorder(labels={"app": "poems"})
        with recorder.start_call(ocp.Workflow("poem", harness="mine")) as call, call.start_step("draft"):
            client.responses.create(model="gpt-5-mini", input="A haiku.")
        ```
    """

    def __init__(self, **options: Unpack[Options]) -> None:
        self._take(*call_blocking(read_options, options))
        self._prepare()

    def __getstate__(self) -> tuple[Json, Json]:
        return self._ambient, portable_options(self._given)

    def __setstate__(self, state: tuple[Json, Json]) -> None:
        note_limits(*state)
        self._take(*state)
        self._prepare()

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes

    @classmethod
    def inside(cls, run: LiveRun) -> Self:
        """A recorder that adds no options of its own, for calls that join `run`."""
        return cls._made(run.draft.options, {})

    @property
    def enabled(self) -> bool:
        """False under `OCP_DISABLED`. Calls still work then, and write nothing."""
        return not recording_disabled()

    def over(self, lower: "RunRecorder") -> "RunRecorder":
        """A recorder with these options, and `lower`'s for those that are not set here."""
        return self._made(self._ambient, overlay(self._given, lower._given))

    @cached_property
    def without_options(self) -> "RunRecorder":
        return self._made(self._ambient, {})

    def close(self) -> None:
        """Unwrap the HTTP clients and threads, unless another set-up or an open run still needs them."""
        attaching.release(self)
        if not process.has_open_runs():
            attaching.detach_unneeded()

    def start_call(
        self,
        workflow: Workflow,
        *,
        parent: Place | None = None,
        run: LiveRun | None = None,
        session: str | None = None,
        run_id: str | None = None,
        resumes: str | None = None,
        started_us: int | None = None,
    ) -> Call:
        """Start one invocation of a workflow. Outside any open run, it opens one.

        Args:
            workflow: What was declared.
            parent: The step or call that this one is nested in. Default: wherever the caller is.
            run: The run to join, where there is no `parent`.
            session: A thread's or a conversation's id.
            run_id: What a new run's id is derived from.
            resumes: The id of the paused run that this call goes on with.
            started_us: Microseconds since the epoch. Default: now.

        Examples:
            >>> with recorder.start_call(workflow, session="chat-1") as call, call.start_step("draft"):
            ...     write_draft()
        """
        _check(workflow)
        if parent is not None:
            run, parent_key = parent.run, parent.step_key
        else:
            around, parent_key = context.whereabouts()
            run = run or around or new_run(self._ambient, run_id, started_us)
            if run is not around:
                parent_key = None
        if parent_key is None:
            run.add_options(Rank.CALL, self._given)
            if resumes is not None:
                run.resume(resumes)
            run.hold()
            link_active_trace(run)
        else:
            run.add_options(Rank.NESTED_CALL, self._given_when_nested)
        if self._given:
            _warn_of_lower_limits(self._given, run.draft.options)
        run.has_work = True
        run.harnesses.add(workflow.harness)
        call = Call(run, parent_key, started_us)
        # The names in `gates=` and `settings=` are paths from the top-level workflow, so they are not applied
        # again to a nested one.
        overrides, gates = (NO_OVERRIDES, None) if parent else (self._overrides, self._given.get("gates"))
        if parent_key is None and (installation := installed.newest()):
            overrides = overrides.over(installation._overrides)
            gates = installation._given.get("gates") if gates is None else gates
        call.take_gates(gates, parent)
        run.tell(
            CallStarted(call.started_us, call.key, workflow, parent_key, session, bool(resumes), overrides)
        )
        return call

    def hold_run(self, run_id: str | None = None) -> LiveRun:
        """The caller's open run or a new one, kept open across several calls until its `release()`."""
        run = context.whereabouts()[0]
        if run is None:
            run = new_run(self._ambient, run_id)
            run.add_options(Rank.CALL, self._given)
        run.hold()
        return run

    def run_without_task(self) -> LiveRun:
        """A new run with these options, except `task`, `acceptance`, `provenance` and `variant`."""
        given = {name: value for name, value in self._given.items() if name not in _OF_A_TASK}
        return LiveRun(overlay(given, self._ambient))

    def _prepare(self) -> None:
        options = self._ambient | installed_options() | self._given
        if self.enabled:
            call_blocking(prepare, self, options)
        else:
            warn_of_disabled_limit(options)

    @classmethod
    def _made(cls, ambient: Json, given: Json) -> Self:
        recorder = cls.__new__(cls)
        recorder._take(ambient, given)
        return recorder

    def _take(self, ambient: Json, given: Json) -> None:
        self._ambient, self._given = ambient, given
        self._given_when_nested = {name: given[name] for name in _ADDED_WHEN_NESTED if name in given}
        self._overrides = overrides_in(given)


def read_options(options: Options) -> tuple[Json, Json]:
    """Read the options from the environment, and check the given ones. This may read a prices file."""
    ambient, given = ambient_options(), checked_options(options)
    note_limits(ambient, given)
    return ambient, given


def new_run(ambient: Json, run_id: str | None = None, started_us: int | None = None) -> LiveRun:
    run = LiveRun(ambient, run_id, started_us)
    run.add_options(Rank.INSTALL, installed_options())
    return run


def installed_options() -> Json:
    installation = installed.newest()
    return installation._given if installation else {}


@guarded
def prepare(user: object, options: Json) -> None:
    """Start what these options need, such as prices and the meter, until `user` is released or collected."""
    start_loading()
    process.expect(options)
    if options.get("metrics"):
        start_metrics(options)
    if options["watch_clients"]:
        attaching.attach_meter(user)
    elif not LIMIT_OPTIONS.isdisjoint(options):
        warn_once("limit without the meter", _LIMIT_WITHOUT_METER)


def warn_of_disabled_limit(options: Json) -> None:
    if not LIMIT_OPTIONS.isdisjoint(options):
        warn_once("limit disabled", "OCP_DISABLED is set, so max_usd and max_requests stop nothing.")


def _warn_of_lower_limits(given: Json, in_force: Json) -> None:
    if any(given[name] < in_force[name] for name in LIMIT_OPTIONS & given.keys() & in_force.keys()):
        warn_once("limit overridden", _LIMIT_OVERRIDDEN)


def _check(workflow: Workflow) -> None:
    if not isinstance(workflow, Workflow):
        raise TypeError(f"start_call takes a Workflow, not {type(workflow).__name__}")
    try:
        hash(workflow)
    except TypeError:
        raise TypeError("a Workflow holds tuples, not lists, in its pieces and edges too") from None
