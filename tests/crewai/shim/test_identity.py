import pytest
from crewai import Agent
from crewai.flow import Flow, start

from ocp_integrations.crewai import crew_shape
from tests.crewai.build import (
    INPUTS,
    IS_OLDEST,
    agent,
    crew,
    delegate_to,
    ids,
    llm,
    managed_crew,
    refusing,
    task,
)
from tests.support.runs import configuration_id
from tests.support.script import MARKER

pytestmark = pytest.mark.usefixtures("listener")


def templated_crew(model="openai/gpt-5", **settings):
    lead = agent("{topic} lead", llm=llm(model, **settings), allow_delegation=True)
    write = task(None, lead, guardrail=refusing(0), output_file="out/{topic}.md")
    return crew(task(None, agent("{topic} researcher")), write)


def paths(document):
    return [artifact["path"] for artifact in document["artifacts"]]


@pytest.mark.parametrize("build", [templated_crew, managed_crew])
def test_the_id_is_equal_across_inputs_kickoffs_and_copies(runs, build):
    if build is managed_crew and IS_OLDEST:
        pytest.skip("this release cannot kick off a hierarchical crew twice")
    original = build()
    original.copy().kickoff(INPUTS)
    original.kickoff(INPUTS)
    copy_of_used = original.copy()
    original.kickoff({"topic": "other"})
    copy_of_used.kickoff(INPUTS)
    copy_of_used.kickoff(INPUTS)

    assert len(runs.all()) == 5
    assert len(set(map(configuration_id, runs.all()))) == 1


def test_coworkers_with_one_role_keep_the_id(runs):
    twins = crew(task("write", agent(allow_delegation=True)), task("edit", agent()), task("check", agent()))
    twins.kickoff(INPUTS)
    twins.kickoff(INPUTS)

    first, second = runs.all()
    assert {"write/writer#2", "write/writer#3"} <= first["run"]["configuration"]["settings"].keys()
    assert configuration_id(first) == configuration_id(second)


def test_the_id_changes_with_a_model_or_an_effort(runs):
    crews = [templated_crew(), templated_crew("openai/gpt-4o"), templated_crew(reasoning_effort="low")]
    for each in (*crews, managed_crew(), managed_crew("openai/gpt-5")):
        each.kickoff(INPUTS)

    assert len(set(map(configuration_id, runs.all()))) == 5


def test_output_file_is_an_artifact_with_its_declared_path(runs, tmp_path):
    original = templated_crew()
    original.kickoff(INPUTS)
    original.kickoff_for_each([INPUTS])

    assert (tmp_path / "out" / f"{MARKER}.md").exists()
    assert [paths(document) for document in runs.all()] == [["out/{topic}.md"]] * 2
    assert runs.all()[0]["artifacts"][0]["producer"] == "task-2.a1"


def test_text_that_was_filled_in_elsewhere_gives_way_to_positions(runs, provider):
    original = templated_crew()
    original.kickoff(INPUTS)
    crew_shape._templates.clear()  # as in a process that only has the checkpoint
    provider.script("notes", delegate_to(f"{MARKER} researcher"))
    original.copy().kickoff(INPUTS)

    document = runs.all()[1]
    assert "task-2/agent-1.a1" in ids(document)
    assert paths(document) == ["task-2:output_file"]


def test_an_agent_from_a_crew_keeps_its_template_when_called_alone(runs):
    used = templated_crew()
    used.kickoff(INPUTS)
    used.agents[0].kickoff(MARKER)
    used.agents[0].copy().kickoff(MARKER)

    assert [ids(document) for document in runs.all()[1:]] == [["{topic} researcher.a1"]] * 2


@pytest.mark.skipif("llm_choices" not in Agent.model_fields, reason="this release takes one model")
def test_an_agent_with_a_choice_of_models_is_another_configuration():
    def models(given):
        (piece,) = crew_shape.shape_of(crew(task("write", agent(llm=given)))).workflow.pieces
        return [model.name for model in piece.models]

    assert models([llm("openai/gpt-4o-mini"), llm("openai/gpt-5")]) == ["gpt-4o-mini", "gpt-5"]
    assert models([llm("openai/gpt-4o-mini")]) == models(llm("openai/gpt-4o-mini")) == ["gpt-4o-mini"]


def test_crews_and_flows_of_one_shape_keep_their_own_names(runs):
    class Desk(Flow):
        @start()
        def write(self):
            return MARKER

    for name in ("faq", "billing"):
        crew(task("write", agent()), name=name).kickoff(INPUTS)
    for flow in (Desk(), Desk(name="night desk"), Desk()):
        flow.kickoff()

    names = [each["run"]["configuration"]["workflow"]["id"].rpartition("-")[0] for each in runs.all()]
    assert names == ["faq", "billing", "Desk", "night desk", "Desk"]
