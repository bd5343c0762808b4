"""`pytest --ocp`: each test that calls a model is a run, judged by the test's outcome."""

import re
from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

from ocp_integrations._flush import flush
from ocp_integrations.document.text import digest
from ocp_integrations.launch.run_list import RunList, new_run_list
from ocp_integrations.mapping.facts import RequestSent
from ocp_integrations.reading import Corpus, Limits, compare
from ocp_integrations.recording import context
from ocp_integrations.recording.installation import install
from ocp_integrations.recording.limits import stopped_by
from ocp_integrations.recording.live import LiveRun, Rank
from ocp_integrations.recording.options import ambient_options, checked_options
from ocp_integrations.recording.recorder import new_run
from ocp_integrations.recording.run import run_of
from ocp_integrations.views.comparison import comparison_text

VERDICT = "test"
_DEFAULT_MAX_INCREASE = "10%"
_NAME_LIKE = re.compile(r"[\w.:/+=-]{1,60}", re.ASCII)
_FLUSH_SECONDS = 30
_WORKERS_LIST = "ocp_run_list"


def configure(config: pytest.Config) -> None:
    cleanup = ExitStack()
    config.add_cleanup(cleanup.close)
    worker = getattr(config, "workerinput", None)
    run_list = RunList(worker[_WORKERS_LIST]) if worker else cleanup.enter_context(new_run_list())
    try:
        options = ambient_options() | checked_options({"output": config.option.ocp_output})
        if not worker:
            config.pluginmanager.register(_Summary(config, run_list, options["output"]))
        cleanup.enter_context(install(output=options["output"]))
    except (ValueError, OSError, ImportError) as error:
        raise pytest.UsageError(f"--ocp: {error}") from None
    run_list.listen()
    config.pluginmanager.register(_Tests(options))


class _TestRun:
    """The `Place` of all that happens during a test, whichever thread or event loop it is on."""

    started_us = 0  # so that any framework's step counts as inside it
    step_key = None

    def __init__(self, run: LiveRun) -> None:
        self.run = run
        self.passed: bool | None = None


class _Tests:
    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._current: _TestRun | None = None
        context.add_locator(lambda: self._current)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        run = new_run(self._options)
        # This rank is above a block's, so that a block in the code under test does not rename the task.
        run.add_options(Rank.LABEL, checked_options({"task": _task_of(item), "acceptance": VERDICT}))
        run.hold(self)
        test = self._current = _TestRun(run)
        interruption = None
        try:
            return (yield)
        except BaseException as error:
            interruption = error
            raise
        finally:
            self._current = None
            self._finish(test, interruption)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[object]) -> Generator[None, object, object]:
        """Set shared fixtures up outside any run, or their spend would fall on whichever test came first."""
        test = self._current
        if fixturedef.scope != "function":
            self._current = None
        try:
            return (yield)
        finally:
            self._current = test

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._current is None:
            return
        if report.failed or (report.skipped and hasattr(report, "wasxfail")):
            self._current.passed = False
        elif report.when == "call" and self._current.passed is not False:
            # Each subtest has a report, and a `TestCase` whose subtest failed is still reported as passed.
            self._current.passed = report.passed or None

    def pytest_sessionfinish(self) -> None:
        flush(_FLUSH_SECONDS)

    def _finish(self, test: _TestRun, interruption: BaseException | None) -> None:
        run = test.run
        if RequestSent not in map(type, run.draft.facts):
            run.discard()
        elif interruption is not None:
            run.end("canceled", interruption)
        else:
            if test.passed is not None:
                run_of(run).verdict(VERDICT, test.passed, tier="verified")
            stop = stopped_by(run)
            run.end("stopped" if stop else "finished", stop)
        run.release(self)


class _Summary:
    """The session's cost and its gate. Under xdist it runs in the controlling process."""

    def __init__(self, config: pytest.Config, run_list: RunList, output: str) -> None:
        self._run_list, self._output = run_list, output
        self._base: str | None = config.option.ocp_base
        option = config.option
        rates = option.ocp_min_acceptance, option.ocp_max_acceptance_drop
        if self._base is None and (option.ocp_max_increase or any(rates)):
            raise ValueError("a gate needs --ocp-base, the runs to compare with")
        max_increase = option.ocp_max_increase or _DEFAULT_MAX_INCREASE
        self._limits = Limits.parsed(max_increase, *rates, option.ocp_allow_missing_tasks)
        # Read them now, since the session's own runs may go to the same folder.
        self._base_runs = list(Corpus(self._base)) if self._base else []
        self._text = ""

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_WORKERS_LIST] = self._run_list.path

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._text = self._run_list.summary(self._output)
        if self._base is None or session.config.option.collectonly:
            return
        comparison = compare(self._base_runs, self._run_list.corpus() or [])
        verdict = comparison.gate(*self._limits)
        self._text += "\n\n" + comparison_text(comparison, (self._base, "this session"), verdict)
        if verdict.exit_code and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("ocp")
        terminalreporter.write_line(self._text)


def _task_of(item: pytest.Item) -> str:
    """The test's id. Parameters that are not a short name are hashed, since they may be a prompt."""
    case = item.callspec.id if hasattr(item, "callspec") else ""
    if not case or _NAME_LIKE.fullmatch(case):
        return item.nodeid
    return f"{item.nodeid.partition(f'[{case}]')[0]}[{digest(case, 12)}]"
