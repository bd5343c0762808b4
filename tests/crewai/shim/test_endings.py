"""A run ends as its caller saw it end, also where CrewAI has no event for that."""

import asyncio
import signal
import sys
from contextlib import contextmanager, suppress

import pytest
from crewai.execution import clear_execution_uuid, set_execution_uuid
from crewai.flow import Flow, human_feedback, listen, start
from crewai.flow.async_feedback import HumanFeedbackPending
from crewai.flow.persistence import SQLiteFlowPersistence
from crewai.hooks import HookAborted, InterceptionPoint, get_hooks, register_hook, unregister_hook
from crewai.lite_agent import LiteAgent
from crewai.mcp import MCPServerStdio
from crewai.tasks.conditional_task import ConditionalTask
from pydantic import BaseModel

import ocp_integrations as ocp
from tests.crewai.build import INPUTS, IS_OLDEST, InProcess, agent, crew, ending, ids, llm, simple_crew, task
from tests.support.script import MARKER

pytestmark = pytest.mark.usefixtures("listener")


def endings(runs):
    return [ending(each) for each in runs.all()]


class Interrupter:
    """A guardrail that lets this many outputs pass, then has Ctrl-C pressed once."""

    def __init__(self, after=0):
        self.left = after

    def guardrail(self, output):
        self.left -= 1
        if self.left == -1:
            raise KeyboardInterrupt
        return True, output.raw


def interrupted_replay():
    made = crew(task("write", agent(), guardrail=Interrupter(after=1).guardrail))
    made.kickoff(INPUTS)
    made.replay(str(made.tasks[0].id))


def replay_whose_condition_raises():
    answers, writer = iter([True]), agent()
    more = ConditionalTask(
        description=MARKER, expected_output=MARKER, agent=writer, condition=lambda output: next(answers)
    )
    made = crew(task("write", writer), more)
    made.kickoff(INPUTS)
    made.replay(str(made.tasks[0].id))


class Interrupted(InProcess):
    def call(self, *args, **kwargs):
        signal.raise_signal(signal.SIGINT)


MISHAPS = {
    "replay": interrupted_replay,
    "replay's condition": replay_whose_condition_raises,
    "task's guardrail": lambda: task("write", agent(), guardrail=Interrupter().guardrail).execute_sync(),
    "task's model": lambda: task("write", agent(llm=Interrupted(model="own"))).execute_sync(),
    "execute_task": lambda: agent(llm=Interrupted(model="own")).execute_task(task("write")),
    "LiteAgent": lambda: LiteAgent(
        role="helper", goal=MARKER, backstory=MARKER, llm=llm(), guardrail=Interrupter().guardrail
    ).kickoff(MARKER),
}
LATER_KICKOFFS = {
    "plain": lambda: simple_crew("later").kickoff(INPUTS),
    "in a copy of the context": lambda: asyncio.run(simple_crew("later").kickoff_async(INPUTS)),
}


@pytest.mark.filterwarnings("ignore:LiteAgent")
@pytest.mark.parametrize("later", LATER_KICKOFFS)
@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_kickoff_with_no_end_event_does_not_take_in_later_ones(runs, mishap, later, ctrl_c_works):
    with pytest.raises((KeyboardInterrupt, StopIteration)):
        MISHAPS[mishap]()
    for _ in range(2):
        LATER_KICKOFFS[later]()

    *_, broken, first, second = runs.all()
    assert [(ending(each), ids(each)) for each in (first, second)] == [("finished", ["later.a1"])] * 2
    assert ending(broken) in ("canceled", "failed")
    assert not ocp.current_run()


def test_an_interrupted_task_that_is_run_again(runs):
    lone = task("write", agent(), guardrail=Interrupter().guardrail)
    with pytest.raises(KeyboardInterrupt):
        lone.execute_sync()
    lone.execute_sync()

    assert endings(runs) == ["canceled", "finished"]


def test_kickoffs_under_an_execution_id_of_the_hosts(runs):
    token = set_execution_uuid("job-1")
    try:
        with pytest.raises(KeyboardInterrupt):
            crew(task("write", agent(), guardrail=Interrupter().guardrail)).kickoff(INPUTS)
        simple_crew().kickoff(INPUTS)
    finally:
        clear_execution_uuid(token)

    assert endings(runs) == ["canceled", "finished"]


@pytest.mark.parametrize("noticed_by", ["flush", "run_of"])
def test_a_kickoff_that_ctrl_c_left_open_is_written_when_asked_for(runs, listener, noticed_by):
    made = crew(task("write", agent(), guardrail=Interrupter().guardrail))
    with pytest.raises(KeyboardInterrupt):
        made.kickoff(INPUTS)
    ocp.flush() if noticed_by == "flush" else listener.run_of(made)

    assert endings(runs) == ["canceled"]


def test_a_task_with_no_agent_leaves_a_failed_run(runs):
    with pytest.raises(Exception, match="no agent"):
        task("write").execute_sync()

    assert (endings(runs), ids(runs.one())) == (["failed"], ["write.a1"])


@pytest.mark.parametrize("servers", [1, 2])
@pytest.mark.parametrize("awaited", [False, True])
def test_an_agent_that_cannot_reach_its_mcp_server_leaves_a_failed_run(runs, awaited, servers):
    stranded = agent(mcps=[MCPServerStdio(command=f"{sys.executable}-missing-{n}") for n in range(servers)])
    with pytest.raises(Exception, match="MCP"):
        asyncio.run(stranded.kickoff_async(MARKER)) if awaited else stranded.kickoff(MARKER)

    assert (endings(runs), ids(runs.one())) == (["failed"], ["writer.a1"])


def test_an_agent_whose_memory_search_is_aborted(runs):
    class Denied:
        read_only = True

        def recall(self, *args, **kwargs):
            raise HookAborted(reason=MARKER)

        def extract_memories(self, text):
            return []

    forgetful = agent()
    forgetful.memory = Denied()
    with suppress(HookAborted):
        forgetful.kickoff(MARKER)

    assert endings(runs) == ["finished" if IS_OLDEST else "failed"]


UNANNOUNCED_FAILURES = {
    "replay of an unknown task": lambda: simple_crew().replay("unknown"),
    "an agent's bad messages": lambda: agent().kickoff(7),
}


@pytest.mark.parametrize("call", UNANNOUNCED_FAILURES)
def test_a_block_records_a_failure_that_crewai_tells_no_hook_of(runs, call):
    with pytest.raises((ValueError, TypeError)), ocp.run():
        UNANNOUNCED_FAILURES[call]()

    assert endings(runs) == ["failed"]


class State(BaseModel):
    pages: int = 1


class Later:
    def request_feedback(self, context, flow):
        raise HumanFeedbackPending(context)


@pytest.fixture(params=[False, True], ids=["plain", "deferred"])
def deferred(request):
    return request.param


@pytest.fixture
def letter(deferred):
    class Letter(Flow[State]):
        defer_trace_finalization: bool = deferred

        @start()
        def draft(self):
            return 1 / self.state.pages

    return Letter()


@contextmanager
def aborting_at(point):
    def abort(context):
        raise HookAborted(reason=MARKER)

    register_hook(point, abort)
    try:
        yield
    finally:
        unregister_hook(point, abort)


@pytest.mark.parametrize("point", ["execution_start", "input", "pre_step", "output", "execution_end"])
async def test_a_turn_that_a_hook_aborts_has_failed(runs, letter, point):
    seen = []
    for _ in range(2):
        with aborting_at(InterceptionPoint(point)), pytest.raises(HookAborted):
            await letter.kickoff_async()
        seen.append(endings(runs)[-1])
        await letter.kickoff_async()
        seen.append(endings(runs)[-1])

    assert seen == endings(runs) == ["failed", "finished"] * 2


@pytest.mark.parametrize("pages", ["many", 0], ids=["invalid inputs", "a method raises"])
def test_a_flow_that_raises_leaves_a_failed_run(runs, letter, pages):
    with pytest.raises((ValueError, ZeroDivisionError)):
        letter.kickoff({"pages": pages})

    assert endings(runs) == ["failed"]


def test_a_turn_under_way_outlives_close(runs, listener, deferred):
    class Closing(Flow):
        defer_trace_finalization: bool = deferred

        @start()
        def close(self):
            listener.close()

    Closing().kickoff()

    assert endings(runs) == ["finished"]


def approval(deferred):
    class Approval(Flow):
        defer_trace_finalization: bool = deferred

        @start()
        @human_feedback(message=MARKER, provider=Later())
        def draft(self):
            return MARKER

        @listen(draft)
        def send(self, feedback):
            return 1 / int(feedback.feedback)

    return Approval


@pytest.mark.parametrize(("feedback", "expected"), [("1", "finished"), ("0", "failed")])
def test_a_pause_and_its_resume(runs, deferred, feedback, expected, anywhere):
    flow = approval(deferred)()
    pending = flow.kickoff()
    assert endings(runs) == ["paused"]
    assert not get_hooks(InterceptionPoint.EXECUTION_END)
    with suppress(ZeroDivisionError):
        anywhere(type(flow).from_pending(pending.context.flow_id).resume, feedback)

    assert endings(runs) == [expected]


def test_a_pause_that_cannot_be_saved_has_failed(runs, tmp_path, deferred):
    class Full(SQLiteFlowPersistence):
        def save_pending_feedback(self, *args, **kwargs):
            raise OSError(MARKER)

    with pytest.raises(OSError, match=MARKER):
        approval(deferred)(persistence=Full(str(tmp_path / "flows.db"))).kickoff()

    assert endings(runs) == ["failed"]


def test_a_call_that_the_hosts_hook_denies_is_no_request(runs, provider):
    with ocp.run() as run, aborting_at(InterceptionPoint.PRE_MODEL_CALL):
        with pytest.raises((HookAborted, ValueError)):
            llm().call(MARKER)
        with pytest.raises((HookAborted, ValueError)):
            simple_crew().kickoff(INPUTS)

    assert (provider.asked, run.totals.requests, run.totals.complete) == ([], 0, True)
