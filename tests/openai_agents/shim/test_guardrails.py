import asyncio
import threading

import pytest
from agents import (
    InputGuardrail,
    InputGuardrailTripwireTriggered,
    OutputGuardrail,
    OutputGuardrailTripwireTriggered,
    Runner,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputGuardrail,
    ToolOutputGuardrailTripwireTriggered,
    UserError,
    function_tool,
    trace,
)

import ocp_integrations as ocp
from tests.openai_agents.kit import (
    PROMPT,
    agent,
    decision,
    ending,
    hand_to,
    on_input,
    on_output,
    statuses,
    unmetered,
)
from tests.support.runs import attempt, edges, story, verdicts
from tests.support.script import MARKER, Say, call_tool


def gates(document):
    return document["run"]["configuration"]["workflow"]["control"]["gates"]


async def test_an_output_tripwire_rejects_the_attempt_and_ends_the_run(run, runs):
    with pytest.raises(OutputGuardrailTripwireTriggered):
        await run(agent("writer", output_guardrails=[on_output("polite", tripped=True)]))

    document = runs.one()
    assert statuses(document) == [("writer.a1", "rejected"), ("writer/polite.a1", "done")]
    assert attempt(document, "writer.a1")["outcome"]["via"] == "writer/polite"
    assert verdicts(document) == [("writer/polite", "fail", "verified")]
    assert (ending(document), gates(document), unmetered(document)) == ("refused", ["writer/polite"], 0)


async def test_a_tripwire_that_leaves_a_block_is_a_refusal(run, runs):
    with pytest.raises(OutputGuardrailTripwireTriggered), ocp.run():
        await run(agent("writer", output_guardrails=[on_output("polite", tripped=True)]))
    assert ending(runs.one()) == "refused"


async def test_another_error_after_a_tripwire_fails_the_block(run, runs):
    with pytest.raises(KeyError), ocp.run():
        with pytest.raises(InputGuardrailTripwireTriggered):
            await run(agent("writer", input_guardrails=[on_input("on_topic", tripped=True)]))
        raise KeyError(MARKER)
    assert ending(runs.one()) == "failed"


async def test_running_a_refused_agent_again_under_one_trace_is_a_repair(run, runs):
    answers = iter([True, False])
    check = OutputGuardrail(lambda *_: decision(next(answers)), "polite")
    writer = agent("writer", output_guardrails=[check])

    with trace("retry"):
        with pytest.raises(OutputGuardrailTripwireTriggered):
            await run(writer)
        await run(writer)

    assert [step for step in story(runs.one()) if "/" not in step[0]] == [
        ("writer.a1", "initial", 1, "rejected"),
        ("writer.a2", "gate_failed", 2, "done"),
    ]
    assert ending(runs.one()) == "finished"


async def test_a_passed_input_guardrail_accepts_nothing(run, runs):
    await run(agent("writer", input_guardrails=[on_input("on_topic", parallel=True)]))

    document = runs.one()
    assert statuses(document) == [("writer.a1", "settled_unverified"), ("writer/on_topic.a1", "done")]
    assert edges(document, "spawn") == {("writer", "writer/on_topic")}
    assert (attempt(document, "writer/on_topic.a1")["vertex"], gates(document)) == ("writer", [])


async def test_a_blocking_input_tripwire_costs_nothing(run, provider, runs):
    with pytest.raises(InputGuardrailTripwireTriggered):
        await run(agent("writer", input_guardrails=[on_input("on_topic", tripped=True)]))

    document = runs.one()
    assert statuses(document) == [("writer.a1", "rejected"), ("writer/on_topic.a1", "done")]
    assert (provider.asked, unmetered(document), ending(document)) == ([], 0, "refused")


def tripping_after(provider, requests):
    async def on_topic(context, agent, input):
        await asyncio.to_thread(provider.wait_for_requests, requests)
        return decision(True)

    return InputGuardrail(on_topic)


async def test_a_request_cut_off_by_a_tripwire_is_unmetered_and_not_free(provider, runs):
    answer = threading.Event()
    provider.script(Say(wait_for=answer))

    with pytest.raises(InputGuardrailTripwireTriggered):
        await Runner.run(agent("writer", input_guardrails=[tripping_after(provider, 1)]), PROMPT)
    answer.set()

    writer = attempt(runs.one(), "writer.a1")
    assert (writer["status"], writer["model"]["raw"], "cost" in writer) == ("rejected", "gpt-4.1", False)
    assert unmetered(runs.one()) == 1


async def test_a_parallel_input_tripwire_rejects_the_agent_however_it_is_run(run, provider, runs):
    with pytest.raises(InputGuardrailTripwireTriggered):
        await run(agent("writer", input_guardrails=[tripping_after(provider, 1)]))

    assert statuses(runs.one()) == [("writer.a1", "rejected"), ("writer/on_topic.a1", "done")]
    assert ending(runs.one()) == "refused"


@pytest.mark.parametrize("side", ["input", "output"])
async def test_a_crashed_guardrail_gives_an_error_and_no_pass(run, runs, side):
    def broken(context, agent, text):
        raise ZeroDivisionError(MARKER)

    guardrail = InputGuardrail(broken) if side == "input" else OutputGuardrail(broken)

    with pytest.raises(ZeroDivisionError):
        await run(agent("writer", **{f"{side}_guardrails": [guardrail]}))

    document = runs.one()
    assert statuses(document) == [("writer.a1", "failed"), ("writer/broken.a1", "failed")]
    assert {each["outcome"]["reason"] for each in document["attempts"]} == {"ZeroDivisionError"}
    assert verdicts(document) == [("writer/broken", "error", "verified")]


async def test_a_cancelled_guardrail_gives_no_verdict(run, runs):
    async def slow(context, agent, output):
        await asyncio.Event().wait()

    with pytest.raises(OutputGuardrailTripwireTriggered):
        await run(
            agent("writer", output_guardrails=[OutputGuardrail(slow), on_output("polite", tripped=True)])
        )

    assert attempt(runs.one(), "writer/slow.a1")["status"] == "canceled"
    assert verdicts(runs.one()) == [("writer/polite", "fail", "verified")]


async def test_a_guardrails_own_agent_carries_its_tokens_and_makes_the_verdict_reported(run, provider, runs):
    async def judged(context, writer, output):
        await Runner.run(agent("judge", "gpt-4.1-mini"), output)
        return decision(False)

    await run(agent("writer", output_guardrails=[OutputGuardrail(judged)]))

    document = runs.one()
    assert verdicts(document) == [("writer/judged", "accept", "reported")]
    writer, judge = attempt(document, "writer.a1"), attempt(document, "writer/judged/judge.a1")
    assert (writer["status"], writer["outcome"]["evidence"]) == ("done", "reported")
    assert [each["cost"]["output_tokens"] for each in (writer, judge)] == [b.output for b in provider.ledger]
    assert judge["vertex"] == "writer/judged"


async def test_guardrails_without_a_name_or_with_the_same_one_stay_apart(run_with_turns, runs):
    guardrails = [on_output(None), on_output("safe"), on_output("safe")]

    await run_with_turns(agent("writer", output_guardrails=guardrails, input_guardrails=[on_input("safe")]))

    names = ["writer/safe#3", "writer/guardrail-1", "writer/safe", "writer/safe#2"]
    assert [name for name, _, _ in verdicts(runs.one())] == names
    assert gates(runs.one()) == names[1:]


async def test_a_run_configs_output_guardrail_guards_whichever_agent_answers(run_with_turns, provider, runs):
    provider.script(hand_to("billing"))

    await run_with_turns(
        agent("triage", handoffs=[agent("billing")]), config={"output_guardrails": [on_output("polite")]}
    )

    assert gates(runs.one()) == ["triage/polite", "billing/polite"]
    assert verdicts(runs.one()) == [("billing/polite", "pass", "verified")]


def clerk(side, check):
    guardrail = ToolInputGuardrail(check, "vet") if side == "input" else ToolOutputGuardrail(check, "vet")

    @function_tool(**{f"tool_{side}_guardrails": [guardrail]})
    def send(text: str) -> str:
        return MARKER

    return agent("clerk", tools=[send])


SEND = call_tool("send", text=MARKER)
either_side = pytest.mark.parametrize("side", ["input", "output"])


@either_side
async def test_a_tool_guardrail_that_only_refuses_content_rejects_nothing(
    run_with_turns, provider, runs, side
):
    answers = iter([ToolGuardrailFunctionOutput.reject_content(MARKER), ToolGuardrailFunctionOutput.allow()])
    provider.script(SEND, SEND)

    await run_with_turns(clerk(side, lambda data: next(answers)))

    document = runs.one()
    assert verdicts(document) == [("clerk/vet", "fail", "verified"), ("clerk/vet", "pass", "verified")]
    assert (attempt(document, "clerk.a1")["status"], ending(document)) == ("settled_unverified", "finished")
    assert (edges(document, "spawn"), gates(document)) == ({("clerk", "clerk/vet")}, [])


@either_side
async def test_a_tool_tripwire_rejects_the_attempt(run_with_turns, provider, runs, side):
    provider.script(SEND)

    with pytest.raises((ToolInputGuardrailTripwireTriggered, ToolOutputGuardrailTripwireTriggered)):
        await run_with_turns(clerk(side, lambda data: ToolGuardrailFunctionOutput.raise_exception(MARKER)))

    assert statuses(runs.one()) == [("clerk.a1", "rejected"), ("clerk/vet.a1", "done")]
    assert ending(runs.one()) == "refused"


@either_side
async def test_a_crashed_tool_guardrail_gives_an_error(run_with_turns, provider, runs, side):
    provider.script(SEND)

    with pytest.raises(UserError):
        await run_with_turns(clerk(side, lambda data: 1 / 0))

    assert statuses(runs.one()) == [("clerk.a1", "failed"), ("clerk/vet.a1", "failed")]
    assert verdicts(runs.one()) == [("clerk/vet", "error", "verified")]


@either_side
async def test_a_tool_guardrails_own_agent_makes_its_verdict_reported(run_with_turns, provider, runs, side):
    async def ask_judge(data):
        await Runner.run(agent("judge"), PROMPT)
        return ToolGuardrailFunctionOutput.allow()

    provider.script(SEND)

    await run_with_turns(clerk(side, ask_judge))

    assert verdicts(runs.one()) == [("clerk/vet", "accept", "reported")]
    assert attempt(runs.one(), "clerk/vet/judge.a1")["cost"]["output_tokens"] == provider.ledger[1].output
