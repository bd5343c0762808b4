"""Errors, retries, timeouts, cancellation and abandoned streams."""

import asyncio
import gc
import sys
import threading
from contextlib import nullcontext
from uuid import uuid4

import openai
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import EmptyInputError, GraphRecursionError, ParentCommand
from langgraph.graph import START, StateGraph
from langgraph.types import Command, RetryPolicy, Send

import ocp_integrations as ocp
from ocp_integrations.langgraph import OCPCallbackHandler, scopes
from tests.langgraph.graphs import (
    PROMPT,
    State,
    asks,
    asks_async,
    gpt,
    line,
    newest_only,
    nodes,
    paying,
    plain,
    statuses,
)
from tests.support.runs import attempt, ext, story
from tests.support.script import MARKER, Fail, Say

AT_ONCE = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)


def only(node, **policies):
    return StateGraph(State).add_node("node", node, **policies).add_edge(START, "node")


def spends_then_raises(*errors):
    model, errors = gpt(), list(errors)

    def node(state):
        model.invoke(PROMPT)
        if errors:
            raise errors.pop(0)

    return node


async def hangs(state):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("error", "status"), [(ValueError(MARKER), "failed"), (KeyboardInterrupt(MARKER), "canceled")]
)
def test_the_caller_gets_the_error_and_the_spend_is_kept(setup, provider, runs, error, status):
    with pytest.raises(type(error)) as raised:
        setup.run(line(a=asks(gpt()), b=spends_then_raises(error), c=plain))

    assert raised.value is error
    document = runs.one()
    assert statuses(document) == [("a.a1", "settled_unverified"), ("b.a1", status)]
    assert attempt(document, "b.a1")["outcome"]["reason"] == type(error).__name__
    assert (ext(document["run"], "ending"), paying(document)) == (status, ["a.a1", "b.a1"])


def test_the_recursion_limit(setup, provider, runs):
    graph = setup.compile(line(a=asks(gpt())).add_edge("a", "a"))
    with pytest.raises(GraphRecursionError):
        graph.invoke({"log": []}, setup.config(recursion_limit=3))

    run = runs.one()["run"]
    assert (ext(run, "ending"), ext(run, "error_type")) == ("failed", "GraphRecursionError")


def test_each_retry_is_an_attempt_with_its_own_tokens(setup, provider, runs):
    setup.run(only(spends_then_raises(OSError(MARKER), OSError(MARKER)), retry_policy=AT_ONCE))

    document = runs.one()
    assert story(document) == [
        ("node.a1", "initial", 1, "failed"),
        ("node.a2", "other", 1, "failed"),
        ("node.a3", "other", 1, "settled_unverified"),
    ]
    assert attempt(document, "node.a3")["cause"] == {"type": "other", "by": "retry", "ref": "node.a2"}
    assert [each["cost"]["output_tokens"] for each in document["attempts"]] == [
        bill.output for bill in provider.ledger
    ]


def test_a_retry_in_a_fan_out_names_its_own_copy(setup, runs):
    failed = threading.Event()

    def work(state):
        if state["log"] == ["flaky"] and not failed.is_set():
            failed.set()
            raise OSError(MARKER)

    builder = nodes(plan=plain).add_node("work", work, retry_policy=AT_ONCE)
    builder.add_conditional_edges("plan", lambda s: [Send("work", {"log": [x]}) for x in ("a", "flaky", "b")])
    setup.run(builder)

    document = runs.one()
    (retry,) = (each for each in document["attempts"] if each["cause"]["type"] != "initial")
    assert attempt(document, retry["cause"]["ref"])["status"] == "failed"


@newest_only
async def test_a_timeout_is_a_failure_on_each_try(setup, runs):
    from langgraph.errors import NodeTimeoutError

    graph = setup.compile(only(hangs, timeout=0.05, retry_policy=AT_ONCE._replace(max_attempts=2)))
    with pytest.raises(NodeTimeoutError):
        await graph.ainvoke({"log": []}, setup.config())

    outcomes = [(each["status"], each["outcome"]["reason"]) for each in runs.one()["attempts"]]
    assert outcomes == [("failed", "NodeTimeoutError")] * 2


@newest_only
@pytest.mark.parametrize("times_out", [True, False])
async def test_an_error_handler(setup, provider, runs, times_out):
    failing = {"node": hangs, "timeout": 0.05} if times_out else {"node": spends_then_raises(OSError())}
    await setup.compile(only(**failing, error_handler=asks(gpt()))).ainvoke({"log": []}, setup.config())

    document = runs.one()
    assert statuses(document) == [("node.a1", "failed"), ("__error_handler__node.a1", "settled_unverified")]
    assert document["attempts"][0]["outcome"]["reason"] == ("NodeTimeoutError" if times_out else "OSError")
    assert ext(document["run"], "ending") == "finished"


async def test_a_failure_cancels_its_siblings(setup, runs):
    async def fails(state):
        raise OSError(MARKER)

    with pytest.raises(OSError, match=MARKER):
        graph = setup.compile(nodes(slow=hangs, bad=fails).add_edge(START, "bad"))
        await graph.ainvoke({"log": []}, setup.config())
    assert dict(statuses(runs.one())) == {"slow.a1": "canceled", "bad.a1": "failed"}


async def test_cancellation_in_the_middle_of_a_request(setup, provider, runs):
    provider.script(Say(), Say(wait_for=(answer := threading.Event())))
    graph = setup.compile(line(a=asks_async(gpt()), b=asks_async(gpt())))
    running = asyncio.create_task(graph.ainvoke({"log": []}, setup.config()))
    await asyncio.to_thread(provider.wait_for_requests, 2)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    answer.set()

    document = runs.one()
    assert statuses(document) == [("a.a1", "settled_unverified"), ("b.a1", "canceled")]
    assert ext(attempt(document, "b.a1"), "unmetered_requests") == 1


@pytest.mark.parametrize("raw_client", [False, True])
async def test_a_canceled_node_that_spends_on_in_its_thread(setup, provider, runs, raw_client):
    model, started, canceled, spent = gpt(), *(threading.Event() for _ in range(3))

    def node(state):
        started.set()
        canceled.wait(60)
        if raw_client:
            model.root_client.responses.create(model="gpt-5-mini", input=PROMPT)
        else:
            model.invoke(PROMPT)
        spent.set()

    running = asyncio.create_task(setup.compile(line(node=node)).ainvoke({"log": []}, setup.config()))
    await asyncio.to_thread(started.wait, 60)
    running.cancel()
    await asyncio.wait([running])
    canceled.set()
    await asyncio.to_thread(spent.wait, 60)

    assert (statuses(runs.one()), paying(runs.one())) == ([("node.a1", "canceled")], ["node.a1"])


async def test_canceled_runs_do_not_pile_up_or_hide_a_call_with_the_same_id(setup, runs, monkeypatch):
    monkeypatch.setattr(scopes._lingering, "_most", 2)
    scopes._lingering.clear()

    async def gives_up(state):
        running.cancel()
        await hangs(state)

    graph, config = setup.compile(line(node=gives_up)), setup.config(run_id=uuid4())
    for _ in range(6):
        await asyncio.wait([running := asyncio.create_task(graph.ainvoke({"log": []}, config))])
    assert (len(runs.all()), len({scope.tree for scope in scopes.scopes.values()})) == (6, 2)


def test_an_abandoned_stream(setup, provider, runs):
    graph = setup.compile(line(a=asks(gpt()), b=asks(gpt())))
    for _ in graph.stream({"log": []}, setup.config()):
        break
    gc.collect()
    assert (ext(runs.one()["run"], "ending"), paying(runs.one())) == ("canceled", ["a.a1"])


def test_an_abandoned_async_stream(setup, provider, runs):
    async def read_one():
        async for _ in setup.compile(line(a=asks(gpt()), b=asks(gpt()))).astream({"log": []}, setup.config()):
            break

    asyncio.run(read_one())
    assert (ext(runs.one()["run"], "ending"), paying(runs.one())) == ("canceled", ["a.a1"])


def test_a_stream_that_is_abandoned_with_the_object_that_holds_it(runs):
    class Session:
        def __init__(self):
            graph = line(a=self.node, b=self.node).compile()
            self.stream = graph.stream({"log": []}, {"callbacks": [OCPCallbackHandler()]})

        def node(self, state):
            return {"log": [MARKER]}

    next(Session().stream)
    gc.collect()
    assert ext(runs.one()["run"], "ending") == "canceled"


async def test_a_plain_model_call_that_is_canceled(provider, runs):
    provider.script(Say(wait_for=(answer := threading.Event())))
    running = asyncio.create_task(gpt().ainvoke(PROMPT, {"callbacks": [OCPCallbackHandler()]}))
    await asyncio.to_thread(provider.wait_for_requests, 1)
    running.cancel()
    await asyncio.wait([running])
    answer.set()
    await asyncio.sleep(0)
    assert statuses(runs.one()) == [("model.a1", "canceled")]


def ending(runs):
    return ext(runs.one()["run"], "ending")


def test_an_exit_from_a_node_is_not_a_finish(setup, runs):
    with pytest.raises(SystemExit):
        setup.run(line(a=lambda state: sys.exit(0), b=plain))
    assert ending(runs) == "canceled"


def test_a_handoff_with_no_parent_to_take_it(setup, runs):
    with pytest.raises(ParentCommand):
        setup.run(line(a=lambda state: Command(graph=Command.PARENT, goto="b")))
    assert ending(runs) == "failed"


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_saver_that_cannot_be_read(setup, runs, is_async):
    class Down(InMemorySaver):
        def get_tuple(self, config):
            raise ConnectionError(MARKER)

    graph, config = setup.compile(line(a=plain), saver=Down()), setup.config()
    with pytest.raises(ConnectionError):
        await graph.ainvoke({"log": []}, config) if is_async else graph.invoke({"log": []}, config)
    assert ending(runs) == "failed"


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("beside", ["nothing", "a handler", "install", "a block"])
async def test_a_call_with_no_thread_id(runs, beside, is_async):
    graph = line(a=plain).compile(ocp.OCPCheckpointer(labels={"app": "poems"}))
    config = {"callbacks": [OCPCallbackHandler()] if beside == "a handler" else []}
    around = {"install": ocp.install, "a block": ocp.run}.get(beside, nullcontext)
    with pytest.raises((KeyError, ValueError), match="thread_id") as raised, around():
        await graph.ainvoke({"log": []}, config) if is_async else graph.invoke({"log": []}, config)

    run = runs.one()["run"]
    assert (ext(run, "ending"), ext(run, "error_type")) == ("failed", raised.typename)
    assert (run["labels"], runs.one()["attempts"]) == ({"app": "poems"}, [])


def test_a_call_with_other_settings_but_no_thread_id(setup, runs):
    graph = setup.compile(line(a=plain))
    with pytest.raises((KeyError, ValueError), match="thread_id"):
        graph.invoke({"log": []}, {**setup.config(), "configurable": {"user": 1}})
    assert ending(runs) == "failed"


def test_no_input_for_a_new_thread(setup, runs):
    with pytest.raises(EmptyInputError):
        setup.compile(line(a=plain)).invoke(None, setup.config())
    assert ending(runs) == "failed"


def test_a_refused_command_for_a_finished_thread(setup, runs):
    graph, config = setup.compile(line(a=plain)), setup.config()
    graph.invoke({"log": []}, config)
    with pytest.raises(TypeError):
        graph.invoke(Command(update={"log": 0}), config)
    assert [ext(each["run"], "ending") for each in runs.all()] == ["finished", "failed"]


def test_a_chain_that_raises_after_its_graph_has_finished(runs):
    chain = line(a=plain).compile() | (lambda state: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        chain.invoke({"log": []}, {"callbacks": [OCPCallbackHandler()]})
    assert (ending(runs), statuses(runs.one())) == ("failed", [("a.a1", "settled_unverified")])


def test_a_fallback_that_answers_for_a_failed_graph(runs):
    chain = line(a=lambda state: 1 / 0).compile().with_fallbacks([RunnableLambda(plain)])
    chain.invoke({"log": []}, {"callbacks": [OCPCallbackHandler()]})
    assert (ending(runs), statuses(runs.one())) == ("finished", [("a.a1", "failed")])


@pytest.mark.parametrize("in_a_node", [False, True])
def test_prompts_that_a_failure_kept_from_being_sent(provider, runs, in_a_node):
    def ask(state=None):
        gpt().generate([[HumanMessage(PROMPT)]] * 3)

    provider.script(Fail())
    with ocp.install(), pytest.raises(openai.BadRequestError):
        line(ask=ask).compile().invoke({"log": []}) if in_a_node else ask()
    attempts = [each for document in runs.all() for each in document["attempts"]]
    assert len(provider.asked) == sum(each.get("cost", {}).get("requests", 0) for each in attempts) == 1
    assert not any(ext(each, "unmetered_requests") for each in attempts)


@pytest.mark.parametrize("is_async", [False, True])
async def test_the_prompts_of_one_call_are_one_run(provider, runs, is_async):
    prompts, documents = [[HumanMessage(PROMPT)]] * 3, []
    with ocp.install(on_document=documents.append):
        await gpt().agenerate(prompts) if is_async else gpt().generate(prompts)
    assert (len(documents), attempt(runs.one(), "model.a1")["cost"]["requests"]) == (1, 3)


def test_a_request_that_the_client_would_not_send(setup, provider, runs):
    with pytest.raises(TypeError):
        setup.run(line(a=asks(gpt().bind(no_such_argument=1))))
    only = attempt(runs.one(), "a.a1")
    assert (only.get("cost", {}).get("requests", 0), ext(only, "unmetered_requests")) == (0, None)
