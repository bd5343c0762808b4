import json
import threading

import pytest
from crewai import Agent, BaseLLM, Crew, Task
from crewai.project import CrewBase
from crewai.project import agent as agent_method
from crewai.project import crew as crew_method
from crewai.project import task as task_method
from crewai.tasks.conditional_task import ConditionalTask
from crewai.tools import tool
from pydantic import BaseModel

import ocp_integrations as ocp
from tests.crewai.build import (
    INPUTS,
    agent,
    crew,
    delegate_to,
    directives,
    ids,
    llm,
    managed_crew,
    requests_by_attempt,
    simple_crew,
    task,
)
from tests.support.runs import attempt, edges, ext, story, verdicts
from tests.support.script import MARKER, Fail, Say, call_tool

pytestmark = pytest.mark.usefixtures("listener")


def test_context_is_dep_edges(runs):
    writer = agent()
    first, second = task(None, writer), task("same", writer, context=[])
    crew(first, second, task("same", writer, context=[first]), task("last", writer)).kickoff(INPUTS)

    assert ids(runs.one()) == ["task-1.a1", "same.a1", "same#2.a1", "last.a1"]
    assert edges(runs.one(), "dep") == {
        ("task-1", "same#2"),
        ("task-1", "last"),
        ("same", "last"),
        ("same#2", "last"),
    }


def test_async_tasks_keep_their_own_spend(runs, provider):
    both_asked = threading.Event()

    def answer(asked):
        if asked.number == 3:
            both_asked.set()
        return Say(wait_for=both_asked if asked.number > 1 else None)

    provider.answer = answer
    left = task("left", agent("a", llm=llm("openai/gpt-4o")), async_execution=True)
    right = task("right", agent("b", llm=llm("openai/gpt-5")), async_execution=True)
    crew(task("plan", agent()), left, right, task("join", agent("c"))).kickoff(INPUTS)

    document = runs.one()
    billed = {bill.model: bill.output for bill in provider.ledger}
    assert attempt(document, "left.a1")["cost"]["output_tokens"] == billed["gpt-4o"]
    assert attempt(document, "right.a1")["cost"]["output_tokens"] == billed["gpt-5"]
    assert edges(document, "dep") == {("plan", "join"), ("left", "join"), ("right", "join")}


def test_an_async_task_that_outlives_a_failure_is_added_late(runs, provider):
    answer = threading.Event()

    def broken(output):
        provider.wait_for_requests(2)
        raise KeyError(MARKER)

    provider.answer = lambda asked: Say(wait_for=answer if "slow" in asked.text else None)
    failing = task("fast", agent("a"), async_execution=True, callback=broken)
    slow = task("slow", agent("b"), async_execution=True)
    with pytest.raises(KeyError):
        crew(failing, slow, task("join", agent("c"))).kickoff(INPUTS)
    assert attempt(runs.one(), "slow.a1")["status"] == "canceled"
    answer.set()
    for thread in threading.enumerate():
        if "(run)" in thread.name:
            thread.join()

    assert attempt(runs.one(), "fast.a1")["status"] == "failed"
    assert attempt(runs.one(), "slow.a1")["status"] == "settled_unverified"
    assert requests_by_attempt(runs.one()) == {"fast.a1": 1, "slow.a1": 1}


def test_a_managers_delegation_is_a_spawn(runs, provider):
    provider.script(delegate_to(f"{MARKER} researcher"), "notes", delegate_to("writer"), "text", "done")
    managed_crew().kickoff(INPUTS)

    document = runs.one()
    assert requests_by_attempt(document) == {
        "report.a1": 3,
        "report/{topic} researcher.a1": 1,
        "report/writer.a1": 1,
    }
    assert edges(document, "spawn") == {("report", "report/{topic} researcher"), ("report", "report/writer")}
    assert [each["model"]["raw"] for each in document["attempts"]] == ["gpt-4o", "gpt-4o-mini", "gpt-4o-mini"]
    assert not any("setting" in each for each in document["attempts"])
    assert ext(attempt(document, "report.a1"), "tools")["delegate_work_to_coworker"]["calls"] == 2


def test_a_coworkers_error_is_retried_and_then_is_the_managers_to_handle(runs, provider):
    provider.script(delegate_to(f"{MARKER} researcher"), Fail(), Fail(), "done")
    managed_crew(max_retry_limit=1).kickoff(INPUTS)

    assert [(cause, status) for _, cause, _, status in story(runs.one())] == [
        ("initial", "settled_unverified"),
        ("initial", "failed"),
        ("other", "failed"),
    ]
    assert requests_by_attempt(runs.one())["report.a1"] == 2


def test_planning_is_a_piece_before_the_tasks(runs, provider):
    plan = {"list_of_plans_per_task": [{"task_number": 1, "task": MARKER, "plan": MARKER}]}
    provider.script(json.dumps(plan))
    simple_crew(planning=True, planning_llm="openai/gpt-4o").kickoff(INPUTS)

    document = runs.one()
    assert requests_by_attempt(document) == {"planning.a1": 1, "write.a1": 1}
    assert edges(document, "dep") == {("planning", "write")}
    assert document["run"]["configuration"]["settings"]["planning"]["model"] == {"raw": "gpt-4o"}


def test_reasoning_is_part_of_the_tasks_attempt(runs, provider):
    provider.script(call_tool("create_reasoning_plan", plan=MARKER, steps=[], ready=True))
    crew(task("write", agent(reasoning=True))).kickoff(INPUTS)

    assert len(provider.ledger) > 1
    assert requests_by_attempt(runs.one()) == {"write.a1": len(provider.ledger)}


def test_a_skipped_conditional_task_has_no_attempt(runs):
    writer = agent()
    extra = ConditionalTask(
        name="extra", description=MARKER, expected_output=MARKER, agent=writer, condition=lambda output: False
    )
    crew(task("write", writer), extra, task("edit", writer)).kickoff(INPUTS)

    document = runs.one()
    assert ids(document) == ["write.a1", "edit.a1"]
    assert [node.get("state") for node in document["nodes"] if node["id"] == "extra"] == [None]


def test_a_crewbase_project_with_yaml(runs, tmp_path):
    (tmp_path / "agents.yaml").write_text(
        f"researcher:\n  role: >\n    {{topic}} Researcher\n  goal: {MARKER}\n  backstory: {MARKER}\n"
        "  llm: openai/gpt-4o\n"
    )
    text = f"  description: On {{topic}}\n  expected_output: {MARKER}\n  agent: researcher\n"
    (tmp_path / "tasks.yaml").write_text(
        f"research_task:\n{text}report_task:\n{text}"
        "  context: [research_task]\n  output_file: '{topic}.md'\n"
    )

    @CrewBase
    class Reports:
        agents_config = str(tmp_path / "agents.yaml")
        tasks_config = str(tmp_path / "tasks.yaml")

        @agent_method
        def researcher(self):
            return Agent(config=self.agents_config["researcher"])

        @task_method
        def research_task(self):
            return Task(config=self.tasks_config["research_task"])

        @task_method
        def report_task(self):
            return Task(config=self.tasks_config["report_task"])

        @crew_method
        def crew(self):
            return Crew(agents=self.agents, tasks=self.tasks)

    Reports().crew().kickoff(INPUTS)

    assert ids(runs.one()) == ["research_task.a1", "report_task.a1"]
    assert edges(runs.one(), "dep") == {("research_task", "report_task")}
    assert len(runs.one()["artifacts"]) == 1


def test_a_crew_inside_a_tool_nests_under_the_task(runs, provider):
    @tool
    def look_up(query: str) -> str:
        """Look something up."""
        return simple_crew("search").kickoff(INPUTS).raw

    provider.script(call_tool("look_up", query=MARKER))
    crew(task("write", agent(tools=[look_up]))).kickoff(INPUTS)

    assert requests_by_attempt(runs.one()) == {"write.a1": 2, "write/search.a1": 1}
    assert edges(runs.one(), "spawn") == {("write", "write/search")}


def test_tools_are_counted_but_not_those_that_the_model_made_up(runs, provider):
    @tool("Look Up")
    def look_up(query: str) -> str:
        """Look something up."""
        return {"known": MARKER}[query]

    both = Say("", tools=[("look_up", {"query": "known"}), ("look_up", {"query": MARKER})])
    provider.script(both, call_tool(MARKER))
    crew(task("write", agent(tools=[look_up]))).kickoff(INPUTS)

    used = ext(attempt(runs.one(), "write.a1"), "tools")
    assert [(name, each["calls"], each["errors"]) for name, each in used.items()] == [("look_up", 2, 1)]


class Scripted(BaseLLM):
    """A custom LLM that emits no events and has no native tool calls."""

    answers: list[str]

    def call(self, messages, *args, **kwargs):
        return self.answers.pop(0)


def test_a_custom_llm_without_events_is_unmetered_and_its_text_tool_calls_count(runs):
    @tool("Look Up")
    def look_up(query: str) -> str:
        """Look something up."""
        return MARKER

    answers = ['Thought: hm\nAction: look_up\nAction Input: {"query": "x"}', "Final Answer: done"]
    crew(task("write", agent(llm=Scripted(model="mine", answers=answers), tools=[look_up]))).kickoff(INPUTS)

    written = attempt(runs.one(), "write.a1")
    assert "cost" not in written
    assert ext(written, "unmetered_requests") == 1
    assert ext(written, "tools")["look_up"]["calls"] == 1


def test_converting_output_after_the_guardrail_is_the_tasks_spend(runs, provider):
    class Report(BaseModel):
        title: str

    def plain(output):
        return True, f"Not JSON. {MARKER}"

    provider.answer = lambda asked: json.dumps({"title": MARKER})
    crew(task("write", agent(), guardrail=plain, output_pydantic=Report)).kickoff(INPUTS)

    assert requests_by_attempt(runs.one()) == {"write.a1": 2}
    assert verdicts(runs.one()) == [("write/plain", "pass", "verified")]


def test_an_error_retry_is_not_a_gate(runs, provider):
    provider.script(Fail())
    simple_crew().kickoff(INPUTS)

    document = runs.one()
    assert story(document) == [
        ("write.a1", "initial", 1, "failed"),
        ("write.a2", "other", 1, "settled_unverified"),
    ]
    assert attempt(document, "write.a2")["cause"] == {"type": "other", "by": "retry", "ref": "write.a1"}
    assert verdicts(document) == []


def test_human_input_is_a_directive_and_no_verdict(runs, monkeypatch):
    said = iter([f"Shorter. {MARKER}", "Shorter still.", ""])
    monkeypatch.setattr("builtins.input", lambda *prompt: next(said))
    crew(task("write", agent(), human_input=True)).kickoff(INPUTS)

    document = runs.one()
    assert directives(document) == ["human_input"] * 2
    assert story(document) == [("write.a1", "initial", 1, "settled_unverified")]
    assert requests_by_attempt(document) == {"write.a1": 3}
    assert verdicts(document) == []


def test_current_run_works_in_tools_guardrails_and_callbacks(runs, provider):
    seen = []

    @tool
    def embed(query: str) -> str:
        """Embed a query."""
        seen.append(ocp.current_run())
        ocp.current_run().artifact("index.bin", read=True)
        return MARKER

    def within_budget(output):
        seen.append(ocp.current_run())
        return ocp.current_run().totals.requests == 2, output.raw

    def callback(output):
        seen.append(ocp.current_run())

    provider.script(call_tool("embed", query=MARKER))
    crew(task("write", agent(tools=[embed]), guardrail=within_budget, callback=callback)).kickoff(INPUTS)

    assert [run.id for run in seen] == [runs.one()["run"]["id"]] * 3
    assert verdicts(runs.one()) == [("write/within_budget", "pass", "verified")]
    assert not ocp.current_run()


def test_another_orchestrators_work_nests_both_ways(runs, provider):
    recorder = ocp.RunRecorder()

    def own_step(name, work):
        workflow = ocp.Workflow(name, "mine", (ocp.Piece(name),))
        with recorder.start_call(workflow) as call, call.start_step(name):
            return work()

    @tool
    def look_up(query: str) -> str:
        """Look something up."""
        return own_step("inner", lambda: llm().call(query))

    provider.script(call_tool("look_up", query=MARKER))
    own_step("outer", lambda: crew(task("write", agent(tools=[look_up]))).kickoff(INPUTS))

    document = runs.one()
    assert requests_by_attempt(document) == {"outer/write.a1": 2, "outer/write/inner.a1": 1}
    assert [each["harness"] for each in document["attempts"]] == ["mine", "crewai", "mine"]


def test_a_block_takes_crews_and_bare_model_calls(runs):
    with ocp.run() as run:
        simple_crew().kickoff(INPUTS)
        run.verdict("review", False, of="write")
        llm().call(MARKER)
        simple_crew().kickoff(INPUTS)

    assert attempt(runs.one(), "write.a2")["cause"]["type"] == "sent_back"
    assert requests_by_attempt(runs.one()) == {"write.a1": 1, "run.a1": 1, "write.a2": 1}
