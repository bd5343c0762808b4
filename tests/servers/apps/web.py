"""For uvicorn. Each request streams a graph whose prompts hold its number."""

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

import ocp_integrations as ocp
from tests.support.script import MARKER

model = ChatOpenAI(model="gpt-4o", max_retries=0)


async def ask(state):
    return {"messages": [await model.ainvoke(state["messages"])]}


builder = StateGraph(MessagesState).add_sequence([("first", ask), ("second", ask)]).add_edge(START, "first")
graph = builder.compile(checkpointer=ocp.OCPCheckpointer())
app = FastAPI()


def arguments(number):
    return {"messages": [f"request {number} {MARKER}"]}, {"configurable": {"thread_id": str(number)}}


@app.get("/block/{number}")
async def in_a_block(number: int):
    async with ocp.run(labels={"request": number}) as run:
        await graph.ainvoke(*arguments(number))
    return run.id


@app.get("/stream/{number}")
async def streamed(number: int):
    async def lines():
        async for update in graph.astream(*arguments(number)):
            yield f"{next(iter(update))}\n"

    return StreamingResponse(lines())
