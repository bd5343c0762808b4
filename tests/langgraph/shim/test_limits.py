"""A limit ends a graph's call promptly, whoever catches the error."""

import asyncio
import threading
from contextlib import suppress
from contextvars import copy_context
from multiprocessing.pool import ThreadPool
from queue import Queue

import openai
import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableLambda
from langchain_core.runnables.config import ContextThreadPoolExecutor
from langchain_core.tools import StructuredTool, tool
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, RetryPolicy, Send, interrupt

import ocp_integrations as ocp
from ocp_integrations.langgraph import limits
from tests.langgraph.graphs import PROMPT, State, asks, asks_async, gpt, line, newest_only, nodes, plain
from tests.support.runs import ext
from tests.support.script import MARKER, Say, call_tool

pytestmark = [
    pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning"),
    pytest.mark.timeout(60),
]
PATIENT = RetryPolicy(initial_interval=600, max_interval=600, retry_on=Exception)


class LocalModel(BaseChatModel):
    """Makes no HTTP request."""

    calls: list = []  # noqa: RUF012
    model_name: str = "gpt-5-mini"
    _llm_type = "local"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        self.calls.append(None)
        usage = {"input_tokens": 1_000_000, "output_tokens": 0, "total_tokens": 1_000_000}
        reply = AIMessage(MARKER, usage_metadata=usage, response_metadata={"model_name": self.model_name})
        return ChatResult(generations=[ChatGeneration(message=reply)])


def raw_client(prompt):
    openai.OpenAI().chat.completions.create(
        model="gpt-5-mini", messages=[{"role": "user", "content": prompt}]
    )


def only(node, **policies):
    return StateGraph(State).add_node("node", node, **policies).add_edge(START, "node")


def thrice(runnable):
    def node(state):
        for _ in range(3):
            runnable.invoke(PROMPT)

    return node


def swallows(runnable):
    def node(state):
        with suppress(Exception):
            thrice(runnable)(state)

    return node


def never_gives_up(runnable):
    def node(state):
        while True:
            with suppress(Exception):
                runnable.invoke(PROMPT)

    return node


def in_a_tool_node(runnable):
    @tool
    def look_up() -> str:
        """Spends."""
        return thrice(runnable)(None)

    tools = ToolNode([look_up], handle_tool_errors=True)
    asked = [AIMessage("", tool_calls=[{"name": "look_up", "args": {}, "id": "1"}])]
    return only(lambda state: {"log": tools.invoke(asked)}).add_edge("node", "node")


CATCHERS = {
    "no one": lambda each: only(thrice(each)),
    "RetryPolicy": lambda each: only(thrice(each), retry_policy=PATIENT),
    "with_retry": lambda each: only(thrice(each.with_retry(exponential_jitter_params={"initial": 600}))),
    "a fallback": lambda each: only(thrice(each.with_fallbacks([RunnableLambda(str)]))),
    "ToolNode": in_a_tool_node,
    "the last node": lambda each: only(swallows(each)),
    "a node in a loop": lambda each: only(swallows(each)).add_edge("node", "node"),
    "a loop in a node": lambda each: only(never_gives_up(each)),
    "a subgraph's caller": lambda each: only(
        never_gives_up(RunnableLambda(lambda _: {}) | only(thrice(each)).compile())
    ),
}


async def call(graph, config, is_async, given=None):
    given = given or {"log": []}
    return await graph.ainvoke(given, config) if is_async else graph.invoke(given, config)


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("spender", ["model", "raw client"])
@pytest.mark.parametrize("catcher", CATCHERS)
async def test_whoever_catches_the_error(setup, provider, runs, catcher, spender, is_async):
    runnable = gpt() if spender == "model" else RunnableLambda(raw_client)
    graph = setup.compile(CATCHERS[catcher](runnable), max_requests=2)
    with pytest.raises(ocp.LimitExceeded) as raised:
        await call(graph, setup.config(), is_async)

    assert (len(provider.asked), raised.value.limit) == (2, 2)
    assert ext(runs.one()["run"], "ending") == "stopped"
    assert not any(ext(each, "unmetered_requests") for each in runs.one()["attempts"])
    assert len([each for each in runs.one()["attempts"] if each["node"] == "node"]) == 1


def test_a_node_that_swallows_a_raw_clients_refusal(setup, provider, runs):
    def node(state):
        for _ in range(3):
            with suppress(Exception):
                raw_client(PROMPT)

    with pytest.raises(ocp.LimitExceeded):
        setup.run(only(node), max_requests=1)
    assert (len(provider.asked), ext(runs.one()["run"], "ending")) == (1, "stopped")


async def test_the_tasks_that_a_stopped_node_leaves_behind_are_refused(setup, provider, runs, caplog):
    has_ended, left = asyncio.Event(), []

    async def ask_later():
        await has_ended.wait()
        raw_client(PROMPT)

    async def node(state):
        left.append(asyncio.create_task(ask_later()))
        raw_client(PROMPT)
        await gpt().ainvoke(PROMPT)

    with pytest.raises(ocp.LimitExceeded):
        await setup.compile(only(node), max_requests=1).ainvoke({}, setup.config())
    has_ended.set()
    with pytest.raises(ocp.LimitExceeded):
        await left[0]

    assert (len(provider.asked), ext(runs.one()["run"], "ending")) == (1, "stopped")
    assert "Error in" not in caplog.text


async def raw_client_async(prompt):
    raw_client(prompt)


SPENDERS = {
    "model": gpt,
    "chain": lambda: RunnableLambda(str) | gpt(),
    "tool": lambda: StructuredTool.from_function(raw_client, raw_client_async, description="Spends."),
}
# A worker that has LangChain's context is also spared a retry's wait.
WORK = SPENDERS | {"retrying": lambda: gpt().with_retry(exponential_jitter_params={"initial": 600})}
CALLS = {
    "directly": lambda runnable, prompt: runnable.ainvoke(prompt),
    "with a timeout": lambda runnable, prompt: asyncio.wait_for(runnable.ainvoke(prompt), 60),
    "in a thread": lambda runnable, prompt: asyncio.to_thread(runnable.invoke, prompt),
}


@pytest.mark.parametrize("how", CALLS)
@pytest.mark.parametrize("spender", WORK)
async def test_a_node_that_waits_for_a_queues_worker(setup, provider, runs, spender, how):
    runnable, queue, workers = WORK[spender](), asyncio.Queue(), set()

    async def work():
        while True:
            prompt = await queue.get()
            with suppress(Exception):
                await CALLS[how](runnable, prompt)
            queue.task_done()

    async def node(state):
        for _ in range(4):
            queue.put_nowait(PROMPT)
        workers.add(worker := asyncio.create_task(work()))
        worker.add_done_callback(workers.discard)
        await queue.join()
        worker.cancel()

    with pytest.raises(ocp.LimitExceeded):
        await setup.compile(only(node), max_requests=1).ainvoke({}, setup.config())
    assert (len(provider.asked), ext(runs.one()["run"], "ending")) == (1, "stopped")


@pytest.fixture
def counts_retries_alone(monkeypatch):
    monkeypatch.setattr(limits, "_MOST_SECONDS_OF_RETRIES", 0)


@pytest.mark.usefixtures("counts_retries_alone")
@pytest.mark.parametrize("spender", WORK)
def test_a_node_that_waits_for_a_worker_on_an_executor(setup, provider, runs, spender):
    runnable, queue = WORK[spender](), Queue()

    def work():
        for prompt in iter(queue.get, None):
            with suppress(Exception):
                runnable.invoke(prompt)
            queue.task_done()

    def node(state):
        with ContextThreadPoolExecutor(1) as pool:
            pool.submit(work)
            for number in range(120):
                queue.put(f"{PROMPT} {number}")
            queue.join()
            queue.put(None)

    with pytest.raises(ocp.LimitExceeded):
        setup.run(only(node), max_requests=1)
    assert (len(provider.asked), ext(runs.one()["run"], "ending")) == (1, "stopped")


@pytest.mark.usefixtures("counts_retries_alone")
def test_a_plain_thread_that_never_gives_up(setup, provider, monkeypatch):
    monkeypatch.setattr(threading, "excepthook", lambda uncaught: None)

    def node(state):
        thread = threading.Thread(target=copy_context().run, args=(never_gives_up(gpt()), state), daemon=True)
        thread.start()
        thread.join()

    with pytest.raises(ocp.LimitExceeded):
        setup.run(only(node), max_requests=1)
    assert len(provider.asked) == 1


async def test_an_async_retry_does_not_wait(setup, provider):
    model = gpt().with_retry(exponential_jitter_params={"initial": 600})

    async def node(state):
        for _ in range(2):
            await model.ainvoke(PROMPT)

    with pytest.raises(ocp.LimitExceeded):
        await setup.compile(only(node), max_requests=1).ainvoke({}, setup.config())
    assert len(provider.asked) == 1


@pytest.mark.parametrize("in_parallel", [False, True])
def test_a_retry_in_a_plain_chain_does_not_wait(provider, in_parallel):
    patient = gpt().with_retry(exponential_jitter_params={"initial": 600})
    chain = gpt() | (lambda _: PROMPT) | ({"a": patient, "b": patient} if in_parallel else patient)

    with pytest.raises(ocp.LimitExceeded):
        chain.invoke(PROMPT, {"callbacks": [ocp.OCPCallbackHandler(max_requests=1)]})
    assert len(provider.asked) == 1


@pytest.mark.parametrize("spender", SPENDERS)
def test_a_node_that_waits_for_a_pool_without_futures(setup, provider, runs, spender):
    def node(state):
        with ThreadPool(1) as pool:
            pool.map(SPENDERS[spender]().invoke, [PROMPT] * 4)

    with pytest.raises(ocp.LimitExceeded):
        setup.run(only(node), max_requests=1)
    assert (len(provider.asked), ext(runs.one()["run"], "ending")) == (1, "stopped")


@pytest.mark.usefixtures("counts_retries_alone")
async def test_a_gathered_task_that_never_gives_up(setup, provider):
    async def ask():
        while True:
            with suppress(Exception):
                await gpt().ainvoke(PROMPT)

    async def node(state):
        await asyncio.gather(ask())

    with pytest.raises(ocp.LimitExceeded):
        await setup.compile(only(node), max_requests=1).ainvoke({}, setup.config())
    assert len(provider.asked) == 1


@newest_only
def test_an_error_handler_does_not_run(setup, provider, runs):
    with pytest.raises(ocp.LimitExceeded):
        setup.run(only(thrice(gpt()), error_handler=plain), max_requests=1)
    assert [each["node"] for each in runs.one()["attempts"]] == ["node"]


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
async def test_a_model_that_the_meter_cannot_see(setup, runs, is_async):
    model = LocalModel()
    graph = setup.compile(only(never_gives_up(model)), max_usd=0.6)
    with pytest.raises(ocp.LimitExceeded) as raised:
        await call(graph, setup.config(), is_async)
    assert (len(model.calls), raised.value.spent) == (3, pytest.approx(0.75))


async def test_a_prebuilt_agent_in_a_block(provider, runs):
    provider.answer = lambda asked: call_tool("again")
    agent = create_agent(gpt(), [tool("again", description="Goes on.")(lambda: MARKER)])
    with pytest.raises(ocp.LimitExceeded):
        async with ocp.run(max_requests=3):
            async for _ in agent.astream_events({"messages": [PROMPT]}):
                pass
    assert (len(provider.asked), ext(runs.one()["run"], "ending")) == (3, "stopped")


@newest_only
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("refused", ["the model", "a tool"])
async def test_an_agents_middleware_does_not_wait_to_retry(provider, runs, refused, is_async):
    from langchain.agents.middleware import ModelRetryMiddleware, ToolRetryMiddleware

    provider.answer = lambda asked: call_tool("raw_client", prompt=MARKER)
    retries = [each(initial_delay=600, max_delay=600) for each in (ModelRetryMiddleware, ToolRetryMiddleware)]
    agent = create_agent(gpt(), [SPENDERS["tool"]()], middleware=retries)
    with pytest.raises(ocp.LimitExceeded), ocp.run(max_requests=2 if refused == "the model" else 1):
        await call(agent, {}, is_async, {"messages": [PROMPT]})
    assert ext(runs.one()["run"], "ending") == "stopped"


def test_the_functional_api(setup, provider, runs):
    work = task(name="work", retry_policy=PATIENT)(asks(gpt()))

    @entrypoint(checkpointer=setup.saver(max_requests=2))
    def main(state):
        while True:
            with suppress(Exception):
                work(state).result()

    with pytest.raises(ocp.LimitExceeded):
        main.invoke({}, setup.config())
    assert len(provider.asked) == 2


@pytest.mark.parametrize("where", ["other nodes", "the same node"])
async def test_requests_in_flight_finish_and_are_recorded(setup, provider, runs, where):
    model, answer = gpt(), threading.Event()
    provider.answer = lambda asked: Say(wait_for=answer)

    async def ask(state):
        if state["log"] == [2]:
            await asyncio.to_thread(provider.wait_for_requests, 2)
            asyncio.get_running_loop().call_later(0.2, answer.set)
        await model.ainvoke(PROMPT)

    async def gathers(state):
        await asyncio.gather(*(ask({"log": [number]}) for number in range(3)))

    builder = nodes(plan=plain if where == "other nodes" else gathers).add_node(ask)
    builder.add_conditional_edges(
        "plan", lambda state: [Send("ask", {"log": [number]}) for number in range(3)]
    )
    with pytest.raises(ocp.LimitExceeded):
        await setup.compile(builder, max_requests=2).ainvoke({"log": []}, setup.config())
    assert sum(each.get("cost", {}).get("requests", 0) for each in runs.one()["attempts"]) == 2


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
async def test_spend_before_a_pause_counts(setup, provider, runs, is_async):
    builder = line(a=asks(gpt()), ask=lambda state: {"log": [interrupt(MARKER)]}, b=thrice(gpt()))
    graph, config = setup.compile(builder, max_requests=2), setup.config()
    await call(graph, config, is_async)
    with pytest.raises(ocp.LimitExceeded):
        await call(graph, config, is_async, Command(resume=MARKER))
    assert (len(provider.asked), ext(runs.one()["run"], "ending")) == (2, "stopped")


def test_the_limit_of_a_block_in_a_node_ends_only_that_block(setup, provider, runs):
    def node(state):
        with pytest.raises(ocp.LimitExceeded), ocp.run(max_requests=1):
            only(never_gives_up(gpt())).compile().invoke(state)

    setup.run(line(node=node, after=asks(gpt())))
    assert (len(provider.asked), ext(runs.one()["run"], "ending")) == (2, "finished")


async def test_other_runs_go_on_and_other_handlers_hear_of_the_end(provider, runs):
    class Listening(BaseCallbackHandler):
        def on_chain_error(self, error, *, parent_run_id, **kwargs):
            ended.append(parent_run_id is None)

    ended, graph = [], line(a=asks_async(gpt()), b=asks_async(gpt())).compile()
    configs = [{"callbacks": [ocp.OCPCallbackHandler(max_requests=most), Listening()]} for most in (1, 2)]
    stopped, finished = await graph.abatch([{"log": []}] * 2, configs, return_exceptions=True)
    assert (type(stopped), len(finished["log"]), ended) == (ocp.LimitExceeded, 2, [False, True])


@pytest.mark.parametrize("how", ["invoke", "batch"])
def test_a_plain_chain(provider, runs, how):
    chain = RunnableLambda(str) | gpt() | str | gpt()
    config = {"callbacks": [ocp.OCPCallbackHandler(max_requests=1)]}
    with pytest.raises(ocp.LimitExceeded):
        chain.invoke(PROMPT, config) if how == "invoke" else chain.batch([PROMPT] * 2, config)
    endings = [ext(each["run"], "ending") for each in runs.all()]
    assert len(endings) == len(provider.asked) == (1 if how == "invoke" else 2)
    # LangChain gives up a batch at its first error, perhaps before the other item has been refused.
    assert {"stopped"} <= set(endings) <= {"stopped", "canceled"}


def test_a_plain_chain_that_never_gives_up(provider, runs):
    with pytest.raises(ocp.LimitExceeded):
        RunnableLambda(never_gives_up(gpt())).invoke(
            {}, {"callbacks": [ocp.OCPCallbackHandler(max_requests=1)]}
        )
    assert len(provider.asked) == 1


def test_a_run_that_uses_its_limit_up_finishes(setup, provider, runs):
    setup.run(only(thrice(gpt())), max_requests=3)
    assert ext(runs.one()["run"], "ending") == "finished"


def test_prompts_that_are_refused_together(provider, runs):
    with pytest.raises(ocp.LimitExceeded):
        gpt().generate([[HumanMessage(PROMPT)]] * 3, callbacks=[ocp.OCPCallbackHandler(max_requests=2)])
    (only,) = runs.one()["attempts"]
    assert (only.get("cost", {}).get("requests", 0), ext(only, "unmetered_requests")) == (
        len(provider.asked),
        None,
    )
