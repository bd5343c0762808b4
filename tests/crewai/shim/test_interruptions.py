import asyncio
import signal
import threading

import pytest
from crewai.flow import Flow, start
from crewai.tools import tool

import ocp_integrations as ocp
from ocp_integrations.crewai import scopes
from tests.crewai.build import (
    INPUTS,
    IS_OLDEST,
    agent,
    crew,
    ending,
    ids,
    llm,
    requests_by_attempt,
    simple_crew,
    task,
)
from tests.support.runs import attempt, ext, story
from tests.support.script import Say

pytestmark = pytest.mark.usefixtures("listener")


@pytest.mark.skipif(IS_OLDEST, reason="this release waits for an agent that has run out of time")
def test_an_agent_that_runs_out_of_time_is_charged_for_what_it_goes_on_to_spend(runs, provider):
    answer, done = threading.Event(), threading.Event()
    provider.script(Say("", tools=[("unknown", {})], wait_for=answer))

    @tool
    def look_up() -> str:
        """Look something up."""

    def stop_at_answer(step):
        if len(provider.asked) == 2:
            done.set()

    slow = agent(max_execution_time=1, tools=[look_up], step_callback=stop_at_answer)
    with pytest.raises(TimeoutError):
        crew(task("write", slow)).kickoff(INPUTS)
    answer.set()
    assert done.wait(60)

    assert story(runs.one()) == [("write.a1", "initial", 1, "failed")]
    assert requests_by_attempt(runs.one()) == {"write.a1": 2}


def test_ctrl_c_leaves_the_spend_so_far(runs, provider, ctrl_c_works):
    def interrupt(asked):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return Say(wait_for=written)

    written = threading.Event()
    provider.script("notes")
    provider.answer = interrupt
    recorder = ocp.OCPListener(on_document=lambda document: written.set())
    try:
        with pytest.raises(KeyboardInterrupt):
            simple_crew("research", "write").kickoff(INPUTS)
        document = runs.one()
    finally:
        recorder.close()

    assert [status for *_, status in story(document)] == ["settled_unverified", "canceled"]
    assert "cost" in attempt(document, "research.a1")
    assert ending(document) == "canceled"
    assert not ocp.current_run()


def test_ctrl_c_between_tasks_does_not_take_in_the_next_kickoff(runs):
    def interrupt(output):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        simple_crew(task_callback=interrupt).kickoff(INPUTS)
    simple_crew().kickoff(INPUTS)

    assert [(ending(each), ids(each)) for each in runs.all()] == [
        ("canceled", ["write.a1"]),
        ("finished", ["write.a1"]),
    ]


async def test_a_cancelled_kickoff_leaves_the_spend_so_far(runs, provider):
    answer = threading.Event()
    provider.script("notes", Say(wait_for=answer))
    kickoff = asyncio.create_task(simple_crew("research", "write").akickoff(INPUTS))
    await asyncio.to_thread(provider.wait_for_requests, 2)
    kickoff.cancel()
    with pytest.raises(asyncio.CancelledError):
        await kickoff
    document = runs.one()
    answer.set()

    assert [status for *_, status in story(document)] == ["settled_unverified", "canceled"]
    assert ext(attempt(document, "write.a1"), "unmetered_requests") == 1
    await asyncio.get_running_loop().shutdown_default_executor()


async def time_out(provider, kickoff):
    """Await `kickoff()` in this task, under a deadline that passes at its first request."""
    answer, loop = threading.Event(), asyncio.get_running_loop()

    def expire(asked):
        provider.answer = lambda asked: Say()
        loop.call_soon_threadsafe(deadline.reschedule, 0)
        return Say(wait_for=answer)

    provider.answer = expire
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as deadline:
            await kickoff()
    return answer


class Slow(Flow):
    @start()
    def write(self):
        return llm().call("Write.")


@pytest.mark.parametrize("kind", ["crew", "flow", "agent"])
async def test_a_timeout_that_the_caller_catches_is_written_at_once(runs, provider, kind):
    kickoffs = {
        "crew": lambda: simple_crew().akickoff(INPUTS),
        "flow": lambda: Slow().kickoff_async(),
        "agent": lambda: agent("write").kickoff_async("Write."),
    }
    answer = await time_out(provider, kickoffs[kind])
    documents = runs.all()
    answer.set()
    await asyncio.get_running_loop().shutdown_default_executor()

    assert [(ending(each), story(each)) for each in documents] == [
        ("canceled", [("write.a1", "initial", 1, "canceled")])
    ]
    assert requests_by_attempt(runs.one()) == {"write.a1": 1}


async def test_a_timeout_whose_coroutine_is_still_held_is_written_when_that_is_dropped(runs, provider):
    slow = simple_crew()
    held = [slow.akickoff(INPUTS)]
    answer = await time_out(provider, lambda: held[0])
    await asyncio.to_thread(held.clear)
    await asyncio.sleep(0)  # if the thread was quick, the line above gave the loop no turn
    documents = runs.all()
    answer.set()
    await asyncio.get_running_loop().shutdown_default_executor()

    assert [ending(each) for each in documents] == ["canceled"]
    assert not asyncio.current_task().remove_done_callback(scopes.kickoff_of(slow)._task_done)


async def test_a_method_goes_on_by_itself_after_its_crew_timed_out(runs, provider):
    class Careful(Flow):
        @start()
        async def draft(self):
            answer = await time_out(provider, lambda: simple_crew("slow").akickoff(INPUTS))
            answer.set()
            llm().call("Make do.")
            await simple_crew("quick").akickoff(INPUTS)

    await Careful().kickoff_async()
    await asyncio.get_running_loop().shutdown_default_executor()

    document = runs.one()
    assert requests_by_attempt(document) == {"draft.a1": 1, "draft/slow.a1": 1, "draft/quick.a1": 1}
    assert attempt(document, "draft/slow.a1")["status"] == "canceled"
    assert ending(document) == "finished"


async def test_a_timeout_in_a_block_is_written_at_the_blocks_end(runs, provider):
    async with ocp.run():
        answer = await time_out(provider, lambda: simple_crew().akickoff(INPUTS))
    document = runs.one()
    answer.set()

    assert attempt(document, "write.a1")["status"] == "canceled"
    await asyncio.get_running_loop().shutdown_default_executor()
