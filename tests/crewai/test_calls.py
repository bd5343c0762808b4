import asyncio
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from crewai import CheckpointConfig
from crewai.execution import clear_execution_uuid, set_execution_uuid
from crewai.lite_agent import LiteAgent
from crewai.tools import tool

import ocp_integrations as ocp
from tests.crewai.build import (
    INPUTS,
    IS_OLDEST,
    agent,
    crew,
    ids,
    in_new_thread,
    judgement,
    llm,
    refusing,
    requests_by_attempt,
    simple_crew,
    task,
    wait_for_relays,
)
from tests.support.runs import attempt, configuration_id, ext, story, verdicts
from tests.support.script import MARKER, Bill, Fail, Say

pytestmark = pytest.mark.usefixtures("listener")

BOTH = ["research.a1", "write.a1"]


def ending(document):
    return ext(document["run"], "ending")


async def drain(stream):
    return [chunk async for chunk in await stream]


CALLS = {
    "kickoff": lambda made: made.kickoff(INPUTS),
    "kickoff_async": lambda made: asyncio.run(made.kickoff_async(INPUTS)),
    "akickoff": lambda made: asyncio.run(made.akickoff(INPUTS)),
}
FOR_EACH = {
    "kickoff_for_each": lambda made: made.kickoff_for_each([INPUTS] * 3),
    "kickoff_for_each_async": lambda made: asyncio.run(made.kickoff_for_each_async([INPUTS] * 3)),
    "akickoff_for_each": lambda made: asyncio.run(made.akickoff_for_each([INPUTS] * 3)),
}
STREAMS = {
    "kickoff": lambda made: list(made.kickoff(INPUTS)),
    "akickoff": lambda made: asyncio.run(drain(made.akickoff(INPUTS))),
}


@pytest.mark.parametrize("call", CALLS)
def test_the_document_is_complete_when_the_call_returns(runs, call, anywhere):
    anywhere(CALLS[call], simple_crew("research", "write"))

    assert requests_by_attempt(runs.one()) == dict.fromkeys(BOTH, 1)
    assert ending(runs.one()) == "finished"


@pytest.mark.parametrize("call", CALLS)
def test_the_document_is_complete_when_the_call_raises(runs, provider, call, anywhere):
    provider.script("notes", Fail())
    writer = agent(max_retry_limit=0)
    with pytest.raises(Exception, match=MARKER):
        anywhere(CALLS[call], crew(task("research", writer), task("write", writer)))

    document = runs.one()
    assert attempt(document, "write.a1")["outcome"]["reason"] == "BadRequestError"
    assert ext(attempt(document, "write.a1"), "unmetered_requests") is None
    assert ending(document) == "failed"


@pytest.mark.parametrize("call", FOR_EACH)
def test_for_each_gives_a_run_each(runs, call):
    FOR_EACH[call](simple_crew("research", "write"))

    assert [ids(document) for document in runs.all()] == [BOTH] * 3
    assert len(set(map(configuration_id, runs.all()))) == 1


@pytest.mark.parametrize("call", STREAMS)
def test_a_drained_stream(runs, call, anywhere):
    assert anywhere(STREAMS[call], simple_crew("research", "write", stream=True))

    assert requests_by_attempt(runs.one()) == dict.fromkeys(BOTH, 1)


def test_one_crew_kicked_off_many_times(runs, provider):
    reused = simple_crew()
    for _ in range(3):
        reused.kickoff(INPUTS)

    spent = [attempt(document, "write.a1")["cost"]["output_tokens"] for document in runs.all()]
    assert spent == [bill.output for bill in provider.ledger]


def test_concurrent_kickoffs_that_share_an_llm_stay_apart(runs, provider, listener):
    everyone_asked = threading.Event()

    def answer(asked):
        if asked.number == 4:
            everyone_asked.set()
        number = int(asked.text.partition("number-")[2][0])
        return Say(bill=Bill(input=10, output=number), wait_for=everyone_asked)

    provider.answer = answer
    shared = llm()

    def kick_off(number):
        writer = agent(llm=shared)
        result = crew(task("research", writer), task("write", writer)).kickoff({"topic": f"number-{number}"})
        return listener.run_of(result)

    with ThreadPoolExecutor(4) as pool:
        recorded = list(pool.map(kick_off, [1, 2, 3, 4]))

    for number, run in enumerate(recorded, 1):
        assert [each.cost.output_tokens for each in run.document.attempts] == [number, number]
    assert len(runs.all()) == 4


def test_a_host_that_sets_one_execution_id_still_gets_a_run_a_kickoff(runs):
    token = set_execution_uuid("job-7")
    try:
        simple_crew().kickoff(INPUTS)
        simple_crew().kickoff(INPUTS)
    finally:
        clear_execution_uuid(token)

    assert [ids(document) for document in runs.all()] == [["write.a1"]] * 2


def test_replay_supersedes_the_tasks_that_it_runs_again(runs, anywhere, skip_unless_relayed):
    replayed = simple_crew("research", "write", "edit")
    replayed.kickoff(INPUTS)
    anywhere(replayed.replay, str(replayed.tasks[1].id))

    first, second = runs.all()
    assert [(name, cause) for name, cause, *_ in story(second)] == [
        ("write.a1", "superseded"),
        ("edit.a1", "superseded"),
    ]
    assert configuration_id(first) == configuration_id(second)
    assert ending(second) == "finished"


def test_a_replay_that_raises(runs, provider, anywhere, skip_unless_relayed):
    replayed = crew(task("write", agent(max_retry_limit=0)))
    replayed.kickoff(INPUTS)
    provider.script(Fail())
    with pytest.raises(Exception, match=MARKER):
        anywhere(replayed.replay, str(replayed.tasks[0].id))

    assert [ending(document) for document in runs.all()] == ["finished", "failed"]


def test_a_crew_resumed_from_a_checkpoint(runs, tmp_path):
    def build():
        writer = agent("writer on {topic}")
        write = task("write", writer, output_file="{topic}.md", async_execution=True)
        return crew(task("research", writer), write)

    folder = tmp_path / "checkpoints"
    in_new_thread(build().kickoff, INPUTS, from_checkpoint=CheckpointConfig(location=str(folder)))
    earliest = min(folder.rglob("*.json"), key=lambda path: path.stat().st_mtime_ns)
    state = json.loads(earliest.read_bytes())
    # The checkpoint is written in the background, and may already hold the second task's output.
    (saved,) = (each for each in state["entities"] if each["entity_type"] == "crew")
    saved["tasks"][1]["output"] = None
    earliest.write_text(json.dumps(state))
    resume = build().akickoff(from_checkpoint=CheckpointConfig(restore_from=str(earliest)))
    in_new_thread(asyncio.run, resume)

    first, second = runs.all()
    assert requests_by_attempt(second) == {"write.a1": 1}
    assert ending(second) == "finished"
    assert configuration_id(first) == configuration_id(second)


def test_agent_kickoff(runs, anywhere):
    anywhere(agent("helper").kickoff, MARKER)

    assert requests_by_attempt(runs.one()) == {"helper.a1": 1}
    assert ending(runs.one()) == "finished"


def test_the_run_of_an_agents_result(runs, listener, anywhere, skip_unless_relayed):
    run = anywhere(lambda: listener.run_of(agent("helper").kickoff(MARKER)))

    assert run.id == runs.one()["run"]["id"]


def test_agent_kickoff_async(runs, anywhere):
    anywhere(asyncio.run, agent("helper").kickoff_async(MARKER))

    assert requests_by_attempt(runs.one()) == {"helper.a1": 1}


def test_agent_kickoff_that_raises(runs, provider, anywhere):
    provider.script(Fail())
    with pytest.raises(Exception, match=MARKER):
        anywhere(agent("helper").kickoff, MARKER)

    assert attempt(runs.one(), "helper.a1")["outcome"]["reason"] == "BadRequestError"


@pytest.mark.parametrize("judge", [False, True])
def test_agent_kickoff_with_a_guardrail(runs, provider, judge, anywhere, skip_unless_relayed):
    provider.script(*["draft", judgement(False), "better", judgement(True)] * judge)
    anywhere(agent("helper", guardrail="Be kind." if judge else refusing(1)).kickoff, MARKER)
    wait_for_relays()

    document = runs.one()
    assert [(cause, status) for _, cause, _, status in story(document)] == [
        ("initial", "rejected"),
        ("initial", "done"),
        ("gate_failed", "done"),
        ("followup", "done"),
    ]
    assert {tier for *_, tier in verdicts(document)} == {"reported" if judge else "verified"}
    assert len(requests_by_attempt(document)) == 2 + 2 * judge


def test_agent_kickoff_with_a_guardrail_that_raises(runs, anywhere, skip_unless_relayed):
    def broken(output):
        raise KeyError(MARKER)

    with pytest.raises(KeyError):
        anywhere(agent("helper", guardrail=broken).kickoff, MARKER)
    wait_for_relays()

    assert verdicts(runs.one()) == [("helper/broken", "error", "verified")]


def test_a_block_in_a_new_thread_has_a_guarded_agents_document_at_its_end(runs):
    def serve():
        with ocp.run():
            agent("helper", guardrail=refusing(1)).kickoff(MARKER)
        return runs.one()

    assert [value for _, value, _ in verdicts(in_new_thread(serve))] == ["fail", "pass"]


def test_every_release_keeps_the_spend_of_calls_that_have_no_start_hook(runs, provider):
    replayed = simple_crew("research", "write")
    replayed.kickoff(INPUTS)
    in_new_thread(replayed.replay, str(replayed.tasks[0].id))
    provider.script("draft", judgement(False), "better", judgement(True))
    in_new_thread(agent("helper", guardrail="Be kind.").kickoff, MARKER)
    wait_for_relays()

    assert sum(sum(requests_by_attempt(document).values()) for document in runs.all()) == 8


@pytest.mark.skipif(IS_OLDEST, reason="this release gives an agent's kickoff no id")
def test_agents_in_many_new_threads_stay_apart(runs):
    shared = agent("helper", guardrail=refusing(0))
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(shared.kickoff, [MARKER] * 12))
    wait_for_relays()

    assert [ids(document) for document in runs.all()] == [["helper.a1", "helper/long_enough.a1"]] * 12
    assert {ending(document) for document in runs.all()} == {"finished"}


def test_lite_agent(runs):
    LiteAgent(role="helper", goal=MARKER, backstory=MARKER, llm=llm(), guardrail=refusing(1)).kickoff(MARKER)

    assert [status for *_, status in story(runs.one())] == ["rejected", "done", "done", "done"]


def test_a_task_run_by_itself(runs):
    task("write", agent(), guardrail=refusing(0)).execute_sync()

    assert ids(runs.one()) == ["write.a1", "write/long_enough.a1"]


def test_kickoff_callbacks_spend_in_the_run(runs):
    def ask(value):
        llm().call(MARKER)
        return value

    simple_crew(before_kickoff_callbacks=[ask], after_kickoff_callbacks=[ask]).kickoff(INPUTS)

    assert requests_by_attempt(runs.one()) == {"run.a1": 2, "write.a1": 1}


@pytest.mark.parametrize("when", ["before_kickoff_callbacks", "after_kickoff_callbacks"])
def test_a_kickoff_callback_that_raises_fails_the_run(runs, when):
    def broken(value):
        raise KeyError(MARKER)

    with pytest.raises(KeyError):
        simple_crew(**{when: [broken]}).kickoff(INPUTS)

    assert (ending(runs.one()), ext(runs.one()["run"], "error_type")) == ("failed", "KeyError")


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


def test_ctrl_c_leaves_the_spend_so_far(runs, provider):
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


async def test_a_timeout_in_a_block_is_written_at_the_blocks_end(runs, provider):
    answer, loop = threading.Event(), asyncio.get_running_loop()

    def expire(asked):
        loop.call_soon_threadsafe(deadline.reschedule, 0)
        return Say(wait_for=answer)

    provider.answer = expire
    async with ocp.run():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(None) as deadline:
                await simple_crew().akickoff(INPUTS)
    document = runs.one()
    answer.set()

    assert attempt(document, "write.a1")["status"] == "canceled"
    await loop.shutdown_default_executor()
