"""Conversational agents, their tool approvals, and agents that choose their model."""

import asyncio
from types import SimpleNamespace

import pytest
from crewai.tools import tool

import ocp_integrations as ocp
from tests.crewai.build import (
    INPUTS,
    IS_OLDEST,
    agent,
    crew,
    directives,
    ending,
    llm,
    requests_by_attempt,
    task,
    wait_for_bus,
)
from tests.support.runs import configuration_id, ext, story, verdicts
from tests.support.script import MARKER, call_tool

pytestmark = [
    pytest.mark.usefixtures("listener"),
    pytest.mark.skipif(IS_OLDEST, reason="this release has none of these"),
]


@tool
def refund(order: str) -> str:
    """Refund an order."""
    return MARKER


def desk():
    return agent("desk", conversational=True, tools=[refund], tools_requiring_approval=["refund"])


def answer(pause, words):
    flow = desk().as_flow()
    return type(flow).from_pending(pause.context.flow_id, flow.persistence).resume(words)


def tool_calls(document):
    return sum(used["calls"] for each in document["attempts"] for used in (ext(each, "tools") or {}).values())


def test_a_tool_approval_is_a_pause_and_judges_no_work(provider, runs, anywhere):
    provider.script(call_tool("refund", order=MARKER), call_tool("refund", order="another"))
    pause = desk().handle_turn(MARKER)
    assert (ending(runs.one()), tool_calls(runs.one())) == ("paused", 0)

    anywhere(answer, anywhere(answer, pause, f"No. {MARKER}"), "approve")

    document = runs.one()
    assert (ending(document), directives(document), verdicts(document)) == ("finished", ["resume"] * 2, [])
    assert {cause for _, cause, _, _ in story(document)} == {"initial", "followup"}
    assert (tool_calls(document), sum(requests_by_attempt(document).values())) == (1, 3)
    assert not any(ext(each, "unmetered_requests") for each in document["attempts"])


def test_a_tool_that_no_one_can_approve_is_not_counted(provider, runs):
    provider.script(call_tool("refund", order=MARKER))
    crew(task("reply", desk())).kickoff(INPUTS)
    assert tool_calls(runs.one()) == 0


def test_a_conversations_configuration_has_the_agents_model(runs):
    for model in ("openai/gpt-4o-mini", "openai/gpt-4o", "openai/gpt-4o"):
        agent(llm=llm(model), conversational=True).handle_turn(MARKER)
    small, large, again = map(configuration_id, runs.all())
    assert small != large == again


def test_a_conversation_is_named_after_the_role_as_written(runs):
    expert = agent("{topic} expert", conversational=True)
    crew(task("study", expert)).kickoff(INPUTS)
    expert.handle_turn(MARKER)
    assert runs.all()[1]["run"]["configuration"]["workflow"]["id"].startswith("{topic} expert-")


def choosy(provider, *choices):
    for choice in choices:
        provider.script(f'{{"model": "{choice}"}}', MARKER)
    return agent(llm=[llm("openai/gpt-4o-mini"), llm("openai/gpt-4o")])


def test_a_lone_agents_choice_of_model_is_part_of_its_run(listener, provider, runs, anywhere):
    writer = choosy(provider, "gpt-4o", "gpt-4o-mini")
    anywhere(writer.kickoff, MARKER)
    anywhere(asyncio.run, writer.kickoff_async(MARKER))
    wait_for_bus()

    first, second = runs.all()
    assert requests_by_attempt(first) == requests_by_attempt(second) == {"run.a1": 1, "writer.a1": 1}
    assert configuration_id(first) == configuration_id(second)
    assert listener.run_of(writer).id == second["run"]["id"]


def test_the_choice_of_model_counts_against_a_limit(provider, runs):
    with ocp.install(max_requests=1), pytest.raises(ocp.LimitExceeded):
        choosy(provider, "gpt-4o").kickoff(MARKER)
    assert (len(provider.asked), ending(runs.one())) == (1, "stopped")


def test_a_decider_that_gives_no_answer_refuses_nothing(runs):
    from crewai.tasks.decision_guardrail import DecisionGuardrail

    answers = iter([None, *(SimpleNamespace(name="cites", probability=each) for each in (7, 0.1, 0.9))])
    decider = SimpleNamespace(predicate=lambda *args, **kwargs: next(answers))
    guardrail = DecisionGuardrail(MARKER, decider, threshold=0.5, name="cites")
    crew(task("write", agent(), guardrail=guardrail)).kickoff(INPUTS)

    assert [value for _, value, _ in verdicts(runs.one())] == ["error", "error", "reject", "accept"]
    assert sum(ext(each, "unmetered_requests") or 0 for each in runs.one()["attempts"]) == 4
