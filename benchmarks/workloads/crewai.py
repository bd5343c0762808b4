import asyncio
import json
from functools import partial
from itertools import count, cycle

from crewai import LLM, Agent, Crew, Process, Task
from crewai.events.listeners.tracing.utils import set_tui_mode
from crewai.events.types.llm_events import LLMCallType
from crewai.flow import Flow, listen, or_, router, start
from crewai.llms.base_llm import BaseLLM, llm_call_context
from crewai.tools import tool

from benchmarks.workloads import ANSWER, MODEL, PROMPT

USAGE = {"prompt_tokens": 1200, "completion_tokens": 300, "total_tokens": 1500, "cached_prompt_tokens": 400}


_serial = count()  # CrewAI refuses a tool call that repeats the one before


class FakeModel(BaseLLM):
    """Calls each of `actions`, a tool's name and arguments, and then answers in this many `chunks`."""

    actions: tuple = ()
    chunks: int = 0

    def call(self, messages, tools=None, from_task=None, from_agent=None, **kwargs):
        answer = f"Final Answer: {ANSWER}"
        if left := self.actions and self.actions[sum(each["role"] == "assistant" for each in messages) :]:
            name, arguments = left[0]
            answer = f"Action: {name}\nAction Input: {json.dumps({**arguments, 'task': str(next(_serial))})}"
        with llm_call_context():
            self._emit_call_started_event(messages, from_task=from_task, from_agent=from_agent)
            for _ in range(self.chunks):
                self._emit_stream_chunk_event("word ", from_task, from_agent)
            self._emit_call_completed_event(
                answer, LLMCallType.LLM_CALL, from_task, from_agent, messages, USAGE
            )
        return answer

    async def acall(self, *args, **kwargs):
        return self.call(*args, **kwargs)


def fake(**settings):
    return FakeModel(model=MODEL, provider="openai", **settings)


def crew_of(task_count, llm=None, tools=(), **settings):
    passes = cycle([False, True])

    def second_try_passes(output):
        return (True, output) if next(passes) else (False, "Try again.")

    agent = Agent(role="analyst", goal=PROMPT, backstory=PROMPT, llm=llm or fake(), tools=list(tools))
    tasks = [
        Task(description=PROMPT, expected_output="A summary.", agent=agent) for _ in range(task_count - 1)
    ]
    tasks.append(
        Task(description=PROMPT, expected_output="A summary.", agent=agent, guardrail=second_try_passes)
    )
    return Crew(agents=[agent], tasks=tasks, **settings)


def kicked_off(task_count, rig):
    return crew_of(task_count).kickoff


def awaited(rig):
    crew, loop = crew_of(5), asyncio.new_event_loop()
    return lambda: loop.run_until_complete(crew.akickoff())


def with_tools(rig):
    @tool
    def look_up(task: str) -> str:
        """Look a figure up."""
        return ANSWER

    return crew_of(1, fake(actions=(("look_up", {}),) * 5), [look_up]).kickoff


def managed(rig):
    delegates = ("delegate_work_to_coworker", {"coworker": "analyst", "context": PROMPT})
    return crew_of(2, process=Process.hierarchical, manager_llm=fake(actions=(delegates,))).kickoff


def streamed(rig):
    crew = crew_of(1, fake(chunks=500), stream=True)
    return lambda: list(crew.kickoff())


def review_flow(rig):
    set_tui_mode(True)  # or CrewAI prints a panel for each method
    crew = crew_of(1)

    class Review(Flow):
        @start()
        def plan(self):
            self.state["drafts"] = 0

        @listen(or_(plan, "revise"))
        def write(self):
            self.state["drafts"] += 1
            return crew.kickoff().raw

        @router(write)
        def review(self):
            return "approved" if self.state["drafts"] == 2 else "revise"

    return Review().kickoff


CLIENT_WORKLOADS = {"5 tasks with a guardrail retry": lambda rig: crew_of(5, LLM(MODEL)).kickoff}

WORKLOADS = {
    "5 tasks with a guardrail retry": partial(kicked_off, 5),
    "5 tasks, akickoff": awaited,
    "5 tasks, rebuilt each run": lambda rig: lambda: crew_of(5).kickoff(),
    "1 task": partial(kicked_off, 1),
    "10 tool calls": with_tools,
    "2 managed tasks, delegated": managed,
    "a stream of 1,000 chunks": streamed,
    "a flow that runs a crew twice": review_flow,
    "30 tasks": partial(kicked_off, 30),
}
