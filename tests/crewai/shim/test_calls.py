import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from crewai import CheckpointConfig
from crewai.execution import clear_execution_uuid, set_execution_uuid

from tests.crewai.build import (
    INPUTS,
    agent,
    crew,
    ending,
    ids,
    in_new_thread,
    llm,
    refusing,
    requests_by_attempt,
    simple_crew,
    task,
)
from tests.support.runs import attempt, configuration_id, ext, story
from tests.support.script import MARKER, Bill, Fail, Say

pytestmark = pytest.mark.usefixtures("listener")

BOTH = ["research.a1", "write.a1"]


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


def test_replay_supersedes_the_tasks_that_it_runs_again(runs, anywhere, skip_unless_on_bus):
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


def test_a_replay_that_raises(runs, provider, anywhere, skip_unless_on_bus):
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


def test_a_task_run_by_itself(runs):
    task("write", agent(), guardrail=refusing(0)).execute_sync()

    assert ids(runs.one()) == ["write.a1", "write/long_enough.a1"]
