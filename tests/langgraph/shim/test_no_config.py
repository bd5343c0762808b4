"""`install()` and blocks record an application whose entry point takes no config."""

import asyncio
import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from langsmith import RunTree, tracing_context

import ocp_integrations as ocp
from tests.langgraph.graphs import PROMPT, asks, gpt, line, paying, plain, statuses
from tests.support.runs import ext
from tests.support.script import MARKER

RESEARCH = ["plan.a1", "team/search.a1", "team/write.a1"]


def research(saver=None, **bound):
    """A library's entry point. It compiles its graph itself."""
    team = line(search=asks(gpt()), write=asks(gpt())).compile()
    return line(plan=asks(gpt()), team=team).compile(saver).with_config(**bound).invoke({"log": []})


def handlers_in_a_node():
    seen = []
    line(a=lambda state, config: seen.extend(config["callbacks"].handlers)).compile().invoke({"log": []})
    return seen


@pytest.fixture(params=[ocp.install, ocp.run], ids=["install", "block"])
def recording(request):
    return request.param


def test_a_graph_with_its_nodes(recording, provider, runs, warnings_logged):
    with recording(labels={"app": "desk"}):
        research()
    assert (paying(runs.one()), runs.one()["run"]["labels"]) == (RESEARCH, {"app": "desk"})
    assert warnings_logged == []


@pytest.mark.parametrize("beside", ["handler", "checkpointer", "block"])
def test_once_beside_another_setup(recording, provider, runs, beside):
    with recording(labels={"app": "desk"}):
        if beside == "handler":
            research(callbacks=[ocp.OCPCallbackHandler(task="own")])
        elif beside == "checkpointer":
            research(ocp.OCPCheckpointer(task="own"), configurable={"thread_id": "t"})
        else:
            with ocp.run(task="own"):
                research()
    run = runs.one()["run"]
    assert (paying(runs.one()), run["task"]["id"], run["labels"]) == (RESEARCH, "own", {"app": "desk"})


@pytest.mark.parametrize("how", ["invoke", "stream", "ainvoke", "astream"])
@pytest.mark.parametrize("is_chain", [False, True], ids=["model", "chain"])
async def test_a_model_or_a_chain(recording, provider, runs, how, is_chain):
    runnable = (RunnableLambda(str) | gpt() | StrOutputParser()) if is_chain else gpt()
    with recording():
        result = getattr(runnable, how)(PROMPT)
        if how == "ainvoke":
            await result
        elif how != "invoke":
            assert list(result) if how == "stream" else [chunk async for chunk in result]
    (only,) = runs.one()["attempts"]
    assert (only["node"], only["cost"]["requests"]) == ("RunnableSequence" if is_chain else "model", 1)


def test_filling_in_a_prompt_is_no_work(recording, provider, runs):
    with recording():
        StrOutputParser().invoke(gpt().invoke(ChatPromptTemplate([("user", "{q}")]).invoke({"q": PROMPT})))
    assert [each["id"] for each in runs.one()["attempts"]] == ["model.a1"]


def test_code_inside_a_retriever_is_in_its_run(runs):
    class Index(BaseRetriever):
        def _get_relevant_documents(self, query):
            ocp.current_run().usage("text-embedding-3-small", input_tokens=7)
            return []

    Index().invoke(MARKER, {"callbacks": [ocp.OCPCallbackHandler()]})
    assert paying(runs.one()) == ["retriever.a1"]


def test_a_pause_and_its_resume(recording, provider, runs):
    graph = line(a=asks(gpt()), ask=lambda state: {"log": [interrupt(MARKER)]}).compile(InMemorySaver())
    for given, ending in [({"log": []}, "paused"), (Command(resume=MARKER), "finished")]:
        with recording():
            graph.invoke(given, {"configurable": {"thread_id": "t"}})
        assert ext(runs.one()["run"], "ending") == ending
    assert [name for name, _ in statuses(runs.one())] == ["a.a1", "ask.a1"]


def test_nothing_changes_outside(recording, runs):
    with recording():
        assert len(handlers_in_a_node()) == 1
    assert handlers_in_a_node() == []
    assert len(runs.all()) == 1


def test_a_model_in_a_nodes_plain_thread_pool_is_charged_to_the_node(provider, runs):
    def node(state):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(gpt().invoke, [PROMPT] * 3))

    with ocp.install():
        line(node=node).compile().invoke({"log": []})
    (only,) = runs.one()["attempts"]
    assert (only["id"], only["cost"]["requests"], ext(only, "unmetered_requests")) == ("node.a1", 3, None)


def test_a_block_leaves_other_threads_alone(runs):
    seen, go = [], threading.Event()
    other = threading.Thread(target=lambda: seen.append(go.wait(60) and handlers_in_a_node()))
    other.start()
    with ocp.run():
        go.set()
        other.join()
    assert (seen, runs.one()["attempts"]) == ([[]], [])


async def test_concurrent_blocks_keep_their_graphs_apart(provider, runs):
    async def job():
        async with ocp.run():
            await line(a=asks(gpt()), b=asks(gpt())).compile().ainvoke({"log": []})

    await asyncio.gather(*(job() for _ in range(4)))
    assert [paying(each) for each in runs.all()] == [["a.a1", "b.a1"]] * 4


def test_a_block_in_a_node_of_an_unrecorded_graph(provider, runs):
    def job(state):
        with ocp.run():
            research()

    line(job=job, after=lambda state: line(b=plain).compile().invoke(state)).compile().invoke({"log": []})
    assert paying(runs.one()) == RESEARCH


def test_a_graph_with_a_callback_manager_of_its_own_loses_no_spend(recording, provider, runs):
    with recording():
        line(a=asks(gpt())).compile().invoke({"log": []}, {"callbacks": CallbackManager([])})
    assert len(paying(runs.one())) == 1


def test_the_debug_log_says_why_a_call_is_not_recorded(monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "ocp_integrations")
    monkeypatch.setenv("OCP_DISABLED", "1")
    line(a=plain).compile().invoke({"log": []}, {"callbacks": [ocp.OCPCallbackHandler()]})
    assert "is not recorded: OCP_DISABLED" in caplog.text


@pytest.mark.parametrize("runnable", [line(a=plain).compile(), RunnableLambda(str)], ids=["graph", "chain"])
def test_the_root_runs_id_and_the_named_metadata(recording, runs, runnable):
    smith = RunCollectorCallbackHandler()
    with recording(labels_from=["tenant", "absent"]):
        runnable.invoke({"log": []}, {"callbacks": [smith], "metadata": {"tenant": "acme", "user": MARKER}})
    run = runs.one()["run"]
    assert (run["labels"], ext(run, "traces")) == (
        {"tenant": "acme"},
        {"langchain": [str(smith.traced_runs[0].id)]},
    )


def test_inside_a_langsmith_trace_the_id_is_the_traces(recording, runs):
    outer = RunTree(name="job")
    with recording(), tracing_context(parent=outer.create_child("step"), enabled=False):
        line(a=plain).compile().invoke({"log": []})
    assert ext(runs.one()["run"], "traces") == {"langchain": [str(outer.trace_id)]}


async def test_other_handlers_hear_the_start_of_an_async_completion(recording, runs):
    from langchain_core.language_models import FakeListLLM

    class Listening(BaseCallbackHandler):
        def on_llm_start(self, serialized, prompts, **kwargs):
            heard.extend(prompts)

    heard = []
    with recording():
        await FakeListLLM(responses=["a", "b"]).agenerate(["one", "two"], callbacks=[Listening()])
    assert sorted(heard) == ["one", "two"]


GRAPH = """
from langgraph.graph import START, MessagesState, StateGraph
from langchain_openai import ChatOpenAI
builder = StateGraph(MessagesState).add_edge(START, "write")
builder.add_node("write", lambda state: {"messages": ChatOpenAI(model="gpt-5-mini").invoke("A question.")})
"""
CALL = "builder.compile().invoke({'messages': []})\n"
INSTALL = "import sys, ocp_integrations as ocp\nocp.install()\n"
WITHOUT_LANGGRAPH = """
import sys
sys.modules["langgraph"] = None
import ocp_integrations as ocp
ocp.install()
from langchain_openai import ChatOpenAI
ChatOpenAI(model="gpt-5-mini").invoke("A question.", {"callbacks": [ocp.OCPCallbackHandler()]})
try:
    ocp.OCPCheckpointer
except ImportError as error:
    assert "pip install" in str(error)
"""
PROGRAMS = {
    "imported after": ([], INSTALL + "assert 'langchain_core' not in sys.modules\n" + GRAPH + CALL, "write"),
    "imported before": ([], GRAPH + INSTALL + CALL, "write"),
    "imported in a block": (
        [],
        f"import ocp_integrations as ocp\nwith ocp.run(): exec({GRAPH + CALL!r})",
        "write",
    ),
    "ocp record": (["-m", "ocp_integrations", "record", "--", sys.executable], GRAPH + CALL, "write"),
    "without langgraph": ([], WITHOUT_LANGGRAPH, "model"),
}


@pytest.mark.parametrize(("launcher", "program", "node"), PROGRAMS.values(), ids=PROGRAMS)
def test_a_whole_program(provider, runs, pytestconfig, launcher, program, node):
    command = [sys.executable, *launcher, "-c", program]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert (result.returncode, "Your program goes on" in result.stderr) == (0, False), result.stderr
    assert paying(runs.one()) == [f"{node}.a1"]
