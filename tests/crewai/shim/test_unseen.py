"""Recording does not show in what CrewAI streams and announces."""

from contextlib import closing, contextmanager
from contextvars import copy_context

import pytest
from crewai.events import crewai_event_bus
from crewai.events.base_events import reset_emission_counter
from crewai.events.stream_context import add_stream_sink
from crewai.events.types.hook_events import HookDispatchedEvent
from crewai.flow import Flow, listen, start
from crewai.hooks import InterceptionPoint, register_hook, unregister_hook
from crewai.tools import tool

import ocp_integrations as ocp
from tests.crewai.build import INPUTS, InProcess, agent, crew, simple_crew, task
from tests.support.script import MARKER, Bill, Say


class Greeting(Flow):
    @start()
    def greet(self):
        return "hello"

    @listen(greet)
    def part(self):
        return "goodbye"


class WithCrew(Flow):
    @start()
    def write(self):
        return simple_crew().kickoff(INPUTS).raw


@contextmanager
def after_a_block():
    with ocp.run():
        pass
    yield


SETUPS = {
    "listener": lambda: closing(ocp.OCPListener()),
    "limited": lambda: closing(ocp.OCPListener(max_requests=100)),
    "install": ocp.install,
    "block": ocp.run,
    "after a block": after_a_block,
}


@pytest.fixture(params=SETUPS)
def setup(request, provider):
    provider.answer = lambda asked: Say(bill=Bill())
    return SETUPS[request.param]


def frames_of(flow):
    with flow().stream_events() as stream:
        return [frame for frame in stream.events if not frame.type.endswith("_env")]


def outline(flow):
    frames = frames_of(flow)
    kinds = {frame.id: frame.type for frame in frames}
    return [(each.type, each.seq, kinds.get(each.previous_id)) for each in frames]


def test_a_flow_streams_the_same_frames(setup, anywhere):
    alone = anywhere(outline, Greeting)
    with setup():
        assert anywhere(outline, Greeting) == alone


def test_a_crew_inside_changes_no_frame(setup):
    frames_of(WithCrew)  # CrewAI numbers an event of its own in a context's first kickoff
    alone = outline(WithCrew)
    with setup():
        assert outline(WithCrew) == alone


def crew_in_a_tool():
    @tool
    def look_up(query: str) -> str:
        """Asks another crew."""
        return simple_crew("inner").kickoff(INPUTS).raw

    crew(task("outer", agent(llm=InProcess(model="own"), tools=[look_up], max_iter=1))).kickoff(INPUTS)


KICKOFFS = {
    "crew": lambda: simple_crew("research", "write").kickoff(INPUTS),
    "async task": lambda: crew(task("a", agent(), async_execution=True), task("b", agent())).kickoff(INPUTS),
    "crew in a tool": crew_in_a_tool,
    "agent": lambda: agent().kickoff(MARKER),
    "deferred flow": lambda: WithCrew(defer_trace_finalization=True).kickoff(),
}


@pytest.mark.parametrize("kickoff", KICKOFFS)
def test_events_keep_their_sequence_numbers(setup, kickoff):
    def numbered():
        seen = []
        reset_emission_counter()
        add_stream_sink(lambda source, event: seen.append((event.type, event.emission_sequence)))
        KICKOFFS[kickoff]()
        return seen

    alone = copy_context().run(numbered)
    with setup():
        assert copy_context().run(numbered) == alone


def test_a_limit_that_stops_a_crew_is_not_announced(provider):
    seen, context = [], copy_context()
    with closing(ocp.OCPListener(max_requests=1)):
        context.run(add_stream_sink, lambda source, event: seen.append(event))
        with pytest.raises((ocp.LimitExceeded, ValueError)):
            context.run(simple_crew("research", "write").kickoff, INPUTS)

    numbers = [each.emission_sequence for each in seen if not each.type.endswith("_env")]
    assert numbers == list(range(1, len(numbers) + 1))
    assert "hook_dispatched" not in [each.type for each in seen]


def test_the_hosts_own_hooks_are_announced_as_before(setup):
    def hook(context):
        pass

    def announced():
        return [frame.data["hook_count"] for frame in frames_of(Greeting) if frame.type == "hook_dispatched"]

    register_hook(InterceptionPoint.EXECUTION_START, hook)
    try:
        alone = announced()
        with setup():
            assert announced() == alone == [1]
    finally:
        unregister_hook(InterceptionPoint.EXECUTION_START, hook)


def test_handlers_on_the_bus_hear_of_no_hook(setup, anywhere):
    heard = []

    def note(source, event):
        heard.append(event.interception_point)

    crewai_event_bus.register_handler(HookDispatchedEvent, note)
    with setup():
        anywhere(WithCrew().kickoff)
        anywhere(simple_crew().kickoff, INPUTS)
    crewai_event_bus.flush()
    crewai_event_bus.off(HookDispatchedEvent, note)

    assert heard == []
