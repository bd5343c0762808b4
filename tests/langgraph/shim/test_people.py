"""Interrupts, resumes and time travel."""

import asyncio
import subprocess
import sys
from contextlib import nullcontext, suppress

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START
from langgraph.types import Command, interrupt

import ocp_integrations as ocp
from tests.langgraph.graphs import (
    PROMPT,
    asks,
    gpt,
    line,
    newest_only,
    nodes,
    paying,
    plain,
    states,
    statuses,
)
from tests.support.runs import attempt, ext, story, verdicts
from tests.support.script import MARKER

RESUME = Command(resume=MARKER)
SETTLED = "settled_unverified"


def spends_then_asks():
    model = gpt()
    return lambda state: {"log": [model.invoke(PROMPT).text, interrupt(MARKER)]}


def with_a_question():
    return line(before=asks(gpt()), ask=spends_then_asks(), after=asks(gpt()))


def directives(document):
    return [event["detail"] for event in document.get("events", ())]


def assert_one_whole_run(runs):
    document = runs.one()
    assert statuses(document) == [("before.a1", SETTLED), ("ask.a1", SETTLED), ("after.a1", SETTLED)]
    assert attempt(document, "ask.a1")["cost"]["requests"] == 2
    assert (ext(document["run"], "ending"), directives(document)) == ("finished", ["resume"])


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_pause_and_its_resume_are_one_run(setup, provider, runs, durability):
    graph, config = setup.compile(with_a_question()), setup.config()
    graph.invoke({"log": []}, config, durability=durability)

    paused = runs.one()
    assert statuses(paused) == [("before.a1", SETTLED), ("ask.a1", "working")]
    assert (states(paused)["ask"], "ended_at" in paused["run"]) == ("blocked", False)

    graph.invoke(RESUME, config, durability=durability)
    assert_one_whole_run(runs)
    assert runs.one()["run"]["id"] == paused["run"]["id"]


async def test_async_with_an_async_saver_and_an_edit(setup, provider, runs, tmp_path):
    async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
        graph, config = setup.compile(with_a_question(), saver=saver), setup.config()
        await graph.ainvoke({"log": []}, config)
        await graph.aupdate_state(config, {"log": [MARKER]}, as_node="ask")
        await graph.ainvoke(None, config)

    assert [row[:2] for row in story(runs.one())] == [
        (f"{n}.a1", "initial") for n in ("before", "ask", "after")
    ]
    assert directives(runs.one()) == ["resume", "update_state"]


PROGRAM = """
import sys
from langgraph.checkpoint.sqlite import SqliteSaver
from tests.langgraph.shim.conftest import Setup
from tests.langgraph.shim.test_people import with_a_question

setup = Setup(sys.argv[1])
with SqliteSaver.from_conn_string(sys.argv[2]) as saver:
    setup.compile(with_a_question(), saver=saver).invoke({"log": []}, setup.config(7))
"""


def test_a_resume_in_another_process(setup, provider, runs, tmp_path, pytestconfig):
    from langgraph.checkpoint.sqlite import SqliteSaver

    database = str(tmp_path / "threads.db")
    subprocess.run(
        [sys.executable, "-c", PROGRAM, setup.kind, database], check=True, cwd=pytestconfig.rootpath
    )
    with SqliteSaver.from_conn_string(database) as saver:
        setup.compile(with_a_question(), saver=saver).invoke(RESUME, setup.config(7))
    assert_one_whole_run(runs)


def test_a_pause_in_one_block_and_its_resume_in_another(setup, provider, runs):
    graph, config = setup.compile(with_a_question()), setup.config()
    with ocp.run(task="T-1") as first:
        graph.invoke({"log": []}, config)
    with ocp.run() as second:
        graph.invoke(RESUME, config)
        second.verdict("tests", True)

    assert_one_whole_run(runs)
    assert (first.id, runs.one()["run"]["task"]["id"]) == (second.id, "T-1")


def test_a_pause_and_its_resume_in_one_block(setup, provider, runs):
    graph, config = setup.compile(with_a_question()), setup.config()
    with ocp.run():
        graph.invoke({"log": []}, config)
        graph.invoke(RESUME, config)
    assert_one_whole_run(runs)


def test_a_pause_under_a_chain(setup, provider, runs):
    chain, config = RunnableLambda(lambda given: given) | setup.compile(with_a_question()), setup.config()
    chain.invoke({"log": []}, config)
    chain.invoke(RESUME, config)
    assert_one_whole_run(runs)


async def test_a_stream_that_is_left_at_the_interrupt(setup, provider, runs):
    graph, config = setup.compile(with_a_question()), setup.config()
    stream = graph.astream({"log": []}, config, durability="sync")
    async for chunk in stream:
        if "__interrupt__" in chunk:
            break
    await graph.ainvoke(RESUME, config)
    await stream.aclose()
    assert_one_whole_run(runs)


def test_a_sync_stream_that_is_closed_at_the_interrupt(setup, provider, runs):
    stream = setup.compile(with_a_question()).stream({"log": []}, setup.config())
    next(chunk for chunk in stream if "__interrupt__" in chunk)
    stream.close()
    assert ext(runs.one()["run"], "ending") == "paused"


def test_a_pause_in_a_subgraph_beside_a_branch_that_finishes(setup, provider, runs):
    builder = nodes(team=with_a_question().compile(), other=asks(gpt())).add_edge(START, "other")
    graph, config = setup.compile(builder), setup.config()
    graph.invoke({"log": []}, config)
    assert states(runs.one())["team"] == states(runs.one())["team/ask"] == "blocked"
    graph.invoke(RESUME, config)

    ids = ["team.a1", "other.a1", "team/before.a1", "team/ask.a1", "team/after.a1"]
    assert dict(statuses(runs.one())) == dict.fromkeys(ids, SETTLED)


@newest_only
def test_a_handler_on_a_subgraph_alone_follows_its_pause(provider, runs):
    team = with_a_question().compile().with_config(callbacks=[ocp.OCPCallbackHandler()])
    graph, config = (
        line(team=team).compile(checkpointer=InMemorySaver()),
        {"configurable": {"thread_id": "t"}},
    )
    graph.invoke({"log": []}, config)
    graph.invoke(RESUME, config)
    assert_one_whole_run(runs)


def test_a_pause_in_the_functional_api(setup, provider, runs):
    before, ask = task(name="before")(asks(gpt())), task(name="ask")(spends_then_asks())

    @entrypoint(checkpointer=setup.saver())
    def main(state):
        return before(state).result(), ask(state).result()

    main.invoke({}, config := setup.config())
    main.invoke(RESUME, config)
    assert statuses(runs.one()) == [("main.a1", SETTLED), ("before.a1", SETTLED), ("ask.a1", SETTLED)]


def test_a_person_sends_work_back_twice(setup, provider, runs):
    builder = line(write=asks(gpt()), human_review=lambda state: {"log": [interrupt(MARKER)]})
    builder.add_conditional_edges("human_review", lambda s: s["log"][-1], {"reject": "write", "approve": END})
    graph, config = setup.compile(builder), setup.config()
    for given in [{"log": []}, *(Command(resume=word) for word in ("reject", "reject", "approve"))]:
        graph.invoke(given, config)

    assert [row for row in story(runs.one()) if row[0].startswith("write")] == [
        ("write.a1", "initial", 1, "rejected"),
        ("write.a2", "sent_back", 2, "rejected"),
        ("write.a3", "sent_back", 3, "done"),
    ]
    assert len(verdicts(runs.one())) == 3


def before(graph, config, node):
    past = next(state for state in graph.get_state_history(config) if state.next == (node,))
    return {**config, **past.config}


@pytest.mark.parametrize("edited", [False, True])
def test_time_travel_in_a_finished_run_is_a_new_run_that_names_it(setup, provider, runs, edited):
    graph, config = setup.compile(line(a=asks(gpt()), b=asks(gpt()), c=asks(gpt()))), setup.config()
    graph.invoke({"log": []}, config)
    original, past = runs.one(), before(graph, config, "b")
    graph.invoke(None, {**past, **graph.update_state(past, {"log": [MARKER]}, "a")} if edited else past)

    kept, replay = runs.all()
    assert kept == original
    assert [row[:2] for row in story(replay)] == [("b.a1", "superseded"), ("c.a1", "superseded")]
    assert ext(replay["run"], "continues") == original["run"]["id"]


def test_time_travel_in_a_paused_run_names_the_attempts_replaced(setup, provider, runs):
    graph = setup.compile(line(a=asks(gpt()), b=asks(gpt()), c=plain), {"interrupt_before": ["c"]})
    graph.invoke({"log": []}, config := setup.config())
    graph.invoke(None, before(graph, config, "b"))
    graph.invoke(None, config)

    assert attempt(runs.one(), "b.a2")["cause"] == {"type": "superseded", "ref": "b.a1"}
    assert attempt(runs.one(), "c.a1")["cause"] == {"type": "initial"}


def test_a_resume_addressed_to_the_latest_checkpoint_is_no_time_travel(setup, provider, runs):
    graph, config = setup.compile(with_a_question()), setup.config()
    graph.invoke({"log": []}, config)
    graph.invoke(RESUME, {**config, **graph.get_state(config).config})
    assert_one_whole_run(runs)


def test_going_on_after_a_failure_keeps_the_failed_run(setup, provider, runs):
    answers = iter([0, 1])
    builder = line(a=asks(gpt()), b=lambda state: {"log": [1 / next(answers)]}, c=spends_then_asks())
    graph, config = setup.compile(builder), setup.config()
    with pytest.raises(ZeroDivisionError):
        graph.invoke({"log": []}, config)
    graph.invoke(None, config)
    graph.invoke(RESUME, config)

    failed, second = runs.all()
    assert (paying(failed), statuses(second)) == (["a.a1"], [("b.a1", SETTLED), ("c.a1", SETTLED)])
    assert ext(second["run"], "continues") == failed["run"]["id"]


def test_each_turn_of_a_chat_is_a_run_and_reads_nothing_more(setup, provider, runs):
    class Counting(InMemorySaver):
        reads = 0

        def get_tuple(self, config):
            self.reads += 1
            return super().get_tuple(config)

        def list(self, *args, **kwargs):
            raise AssertionError("the thread's history was read")

    graph = setup.compile(line(answer=asks(gpt())), saver=(saver := Counting()))
    for _ in range(5):
        graph.invoke({"log": [MARKER]}, setup.config("chat"))

    assert [[(a["id"], a["session"]) for a in each["attempts"]] for each in runs.all()] == [
        [("answer.a1", "chat")]
    ] * 5
    assert saver.reads == 5


def two_questions():
    return nodes(legal=spends_then_asks(), finance=spends_then_asks()).add_edge(START, "finance")


@pytest.mark.parametrize("how", ["sync", "async", "in a chain", "in a block"])
async def test_a_refused_resume_leaves_the_run_paused(setup, provider, runs, how):
    graph, config = setup.compile(two_questions()), setup.config()
    caller = RunnableLambda(lambda given: given) | graph if how == "in a chain" else graph
    waiting = caller.invoke({"log": []}, config)["__interrupt__"]
    paused = runs.one()
    with pytest.raises(RuntimeError, match="multiple"), ocp.run() if how == "in a block" else nullcontext():
        await caller.ainvoke(RESUME, config) if how == "async" else caller.invoke(RESUME, config)

    assert runs.one() == paused
    caller.invoke(Command(resume={each.id: MARKER for each in waiting}), config)
    assert dict(statuses(runs.one())) == {"legal.a1": SETTLED, "finance.a1": SETTLED}


@pytest.mark.parametrize(
    ("then", "endings"),
    [
        ("nothing", ["paused"]),
        ("another error", ["paused"]),
        ("other work and an error", ["paused", "failed"]),
        ("the right answer", ["finished"]),
        ("the right answer and an error", ["failed"]),
    ],
)
def test_a_block_that_catches_a_refused_resume(setup, provider, runs, then, endings):
    graph, config = setup.compile(two_questions()), setup.config()
    waiting = graph.invoke({"log": []}, config)["__interrupt__"]
    with suppress(LookupError), ocp.run() as run:
        with pytest.raises(RuntimeError, match="multiple"):
            graph.invoke(RESUME, config)
        if "other work" in then:
            line(a=plain).compile().invoke({"log": []})
        if "right answer" in then:
            graph.invoke(Command(resume={each.id: MARKER for each in waiting}), config)
        if "error" in then:
            raise LookupError
    assert [ext(each["run"], "ending") for each in runs.all()] == endings
    assert run.id == runs.all()[-1]["run"]["id"] and run.path.exists()


def test_a_resume_that_is_refused_in_the_block_that_paused(setup, provider, runs):
    graph, config = setup.compile(two_questions()), setup.config()
    with pytest.raises(RuntimeError, match="multiple"), ocp.run():
        graph.invoke({"log": []}, config)
        graph.invoke(RESUME, config)
    assert ext(runs.one()["run"], "ending") == "paused"


def test_a_refused_command_at_a_breakpoint(setup, runs):
    graph, config = setup.compile(line(a=plain, b=plain), {"interrupt_before": ["b"]}), setup.config()
    graph.invoke({"log": []}, config)
    with pytest.raises(TypeError):
        graph.invoke(Command(update={"log": 0}), config)
    assert (ext(runs.one()["run"], "ending"), states(runs.one())["b"]) == ("paused", "blocked")


@newest_only
@pytest.mark.parametrize("block", [nullcontext, ocp.run])
def test_an_answer_that_does_not_fit_its_schema(setup, runs, block):
    graph = setup.compile(line(ask=lambda state: {"log": [interrupt(MARKER, response_schema=int)]}))
    graph.invoke({"log": []}, config := setup.config())
    with pytest.raises(ValueError, match="integer"), block():
        graph.invoke(RESUME, config)
    assert (ext(runs.one()["run"], "ending"), statuses(runs.one())) == ("paused", [("ask.a1", "working")])
    graph.invoke(Command(resume=7), config)
    assert statuses(runs.one()) == [("ask.a1", SETTLED)]


@pytest.mark.parametrize("in_one_block", [False, True])
async def test_a_resume_leaves_another_graph_on_the_same_thread_id_alone(setup, runs, in_one_block):
    asked, resumed = asyncio.Event(), asyncio.Event()

    async def ask(state):
        asked.set()
        interrupt(MARKER)

    async def slow(state):
        await resumed.wait()

    first = setup.compile(line(question=lambda state: {"log": [interrupt(MARKER)]}))
    second = setup.compile(nodes(ask=ask, slow=slow).add_edge(START, "slow"))
    with ocp.run() if in_one_block else nullcontext():
        await first.ainvoke({"log": []}, setup.config("shared"))
        running = asyncio.create_task(second.ainvoke({"log": []}, setup.config("shared")))
        await asked.wait()
        for _ in range(50):  # until the interrupt has been reported
            await asyncio.sleep(0)
        await first.ainvoke(RESUME, setup.config("shared"))
        resumed.set()
        await running
    assert dict(statuses(runs.all()[-1]))["slow.a1"] == SETTLED
