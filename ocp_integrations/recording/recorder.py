"""`RunRecorder`: the door through which every framework's facts come in."""

from copy import copy
from typing import Unpack

from ocp_integrations.cost.loading import start_loading
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping.declared import NO_OVERRIDES, Workflow
from ocp_integrations.mapping.facts import CallStarted
from ocp_integrations.recording import context, process
from ocp_integrations.recording.context import Place
from ocp_integrations.recording.live import LiveRun, Rank
from ocp_integrations.recording.options import (
    Options,
    ambient_options,
    checked_options,
    overlay,
    overrides_in,
    recording_disabled,
)
from ocp_integrations.recording.steps import Call

# What a nested call's options can still add to a run that someone else opened.
_ADDED_WHEN_NESTED = ("labels", "prices")


class RunRecorder:
    """Records the calls of one framework or orchestrator. Make one, and share it between threads and runs.

    Bad options raise here. Nothing does I/O until a run's last call ends, which writes its document.
    """

    def __init__(self, **options: Unpack[Options]) -> None:
        self._ambient = ambient_options()
        self._take(checked_options(options))
        if self.enabled:
            start_loading()
            process.expect(self._ambient | self._given)

    @property
    def enabled(self) -> bool:
        """False under `OCP_DISABLED`. Calls still work then, and write nothing."""
        return not recording_disabled()

    def over(self, lower: "RunRecorder") -> "RunRecorder":
        """A recorder with these options, and `lower`'s where these say nothing."""
        merged = copy(self)
        merged._take(overlay(self._given, lower._given))
        return merged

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
        """Start one invocation of `workflow`: inside `parent`, in `run`, or else wherever the caller is.

        Outside any open run it opens one, under an id derived from `run_id` if that is given. `resumes`
        is the id of the paused run that this call goes on with.
        """
        _check(workflow)
        if parent is not None:
            run, parent_key = parent.run, parent.step_key
        else:
            around, parent_key = context.whereabouts()
            run = run or around or LiveRun(self._ambient, run_id)
            if run is not around:
                parent_key = None
        if parent_key is None:
            run.add_options(Rank.CALL, self._given)
            if resumes is not None:
                run.resume(resumes)
            run.hold()
        else:
            run.add_options(Rank.NESTED_CALL, self._given_when_nested)
        run.has_work = True
        run.harnesses.add(workflow.harness)
        call = Call(run, parent_key, started_us)
        # A subgraph's nodes are named from the top, so options that its parent took do not apply again.
        overrides = NO_OVERRIDES if parent is not None else self._overrides
        run.tell(
            CallStarted(call.started_us, call.key, workflow, parent_key, session, bool(resumes), overrides)
        )
        return call

    def hold_run(self, run_id: str | None = None) -> LiveRun:
        """The caller's open run or a new one, kept open across several calls until its `release()`."""
        run = context.whereabouts()[0]
        if run is None:
            run = LiveRun(self._ambient, run_id)
            run.add_options(Rank.CALL, self._given)
        run.hold()
        return run

    def _take(self, given: Json) -> None:
        self._given = given
        self._given_when_nested = {name: given[name] for name in _ADDED_WHEN_NESTED if name in given}
        self._overrides = overrides_in(given)


def _check(workflow: Workflow) -> None:
    if not isinstance(workflow, Workflow):
        raise TypeError(f"start_call takes a Workflow, not {type(workflow).__name__}")
    try:
        hash(workflow)
    except TypeError:
        raise TypeError("a Workflow holds tuples, not lists, in its pieces and edges too") from None
