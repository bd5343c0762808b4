"""`ocp.install()`: one line that records the whole process."""

from types import TracebackType
from typing import Self, Unpack

from ocp_integrations.recording import attaching, context
from ocp_integrations.recording.live import LiveRun
from ocp_integrations.recording.options import Options
from ocp_integrations.recording.recorder import RunRecorder, installed
from ocp_integrations.recording.stray_runs import StrayRuns

_stray_runs = StrayRuns()


class Installation:
    """What `install()` returns. It stays in force without a reference to it, and works with `with`.

    Examples:
        >>> with ocp.install(labels={"job": "nightly"}):
        ...     crew.kickoff()
    """

    def __init__(self, options: Options) -> None:
        self._recorder = RunRecorder(**options)
        if self._recorder.enabled:
            installed.add(self._recorder)
            attaching.attach_frameworks(self._recorder)

    def close(self) -> None:
        """Undo the installation. Runs under way are still written when they end."""
        installed.remove(self._recorder)
        _stray_runs.close()
        self._recorder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()


def install(**options: Unpack[Options]) -> Installation:
    """Record every supported framework in this process, whether it is imported before or after.

    Each top-level call of a graph, crew, flow or agent becomes a run. Model requests outside any run go
    into one run for each minute. Beside other set-ups, or called twice, it still records each run once.

    Args:
        **options: Any option of `ocp.run()`. They apply to every run, under those of other set-ups and
            blocks. Of several installations, the newest counts.

    Returns:
        An object whose `close()` undoes the installation.

    Example:
        ```python
        ocp.install(labels={"app": "desk"}, max_usd=2.0)
        ```
    """
    return Installation(options)


def fallback_recorder() -> RunRecorder | None:
    """The recorder for a framework's call that has no set-up of its own; None if it is not to be recorded."""
    if recorder := installed.newest():
        return recorder.without_options if recorder.enabled and not _is_left_of_a_stopped_run() else None
    run = context.whereabouts()[0]
    return None if run is None else RunRecorder.inside(run)


def _is_left_of_a_stopped_run() -> bool:
    """Whether the caller is leftover work of a run that a limit stopped.

    Such work must not get a new run with a fresh allowance. Without one, the meter refuses its requests.
    """
    run = context.outlived()[0]
    return run is not None and run.was_stopped and context.whereabouts()[0] is None


def stray_run() -> LiveRun | None:
    """Under `install()`, the run for a model request that is in no other."""
    recorder = installed.newest()
    return _stray_runs.current(recorder) if recorder and recorder.enabled else None


def watches_clients(run: LiveRun) -> bool:
    """Whether the meter records in this run.

    With `watch_clients=False`, only the frameworks' reports count.
    """
    return bool(run.draft.options["watch_clients"])
