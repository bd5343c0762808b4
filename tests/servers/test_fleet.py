import pytest

from tests.support.checks import check_ledger
from tests.support.runs import ext, story

WORKER = """
    from tests.support import offline
    offline.go_offline()
    os.environ["OPENAI_API_KEY"] = "key"

    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.types import Command, interrupt
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph

    model = ChatOpenAI(model="gpt-4o", base_url=os.environ["PROVIDER"])

    def ask(state):
        return {"messages": [model.invoke(state["messages"])]}

    def approve(state):
        return {"messages": [interrupt("Go on?")]}

    steps = [("write", ask), ("approve", approve), ("publish", ask)]
    builder = StateGraph(MessagesState).add_sequence(steps).add_edge(START, "write")
    with PostgresSaver.from_conn_string(os.environ["DATABASE"]) as saver:
        saver.setup()
        graph = builder.compile(checkpointer=ocp.OCPCheckpointer(saver))
        config = {"configurable": {"thread_id": os.environ["OCP_OUTPUT"]}}
        graph.invoke(Command(resume="yes") if graph.get_state(config).next else {"messages": ["Hi"]}, config)
    print(ocp.flush(60))
"""


@pytest.mark.foreign  # the documents are in the bucket, and are checked as they are read
def test_a_graph_paused_on_one_worker_and_resumed_on_another(bucket, postgres_url, provider, start, tmp_path):
    def work_on(name):
        spool = str(tmp_path / name)
        worker = start(WORKER, DATABASE=postgres_url, PROVIDER=provider.openai_url, OCP_SPOOL=spool)
        assert (worker.finish(), worker.errors) == (["True"], "")
        return bucket.one()

    paused, finished = work_on("one"), work_on("another")

    assert (ext(paused["run"], "ending"), ext(finished["run"], "ending")) == ("paused", "finished")
    assert finished["run"]["id"] == paused["run"]["id"]
    assert story(finished) == [
        (f"{node}.a1", "initial", 1, "settled_unverified") for node in ("write", "approve", "publish")
    ]
    assert len(provider.ledger) == 2
    check_ledger([finished], provider.ledger)
