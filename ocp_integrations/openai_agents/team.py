"""The agents that a call can reach, as a workflow.

Agents are mutable and often rebuilt for each request, so every call walks them again. The result is a
plain value, and all that follows from it is cached by the mapping.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import agents
from agents import Agent, RunConfig

from ocp_integrations.mapping.declared import Guardrail, Piece, Workflow
from ocp_integrations.mapping.names import distinct_names
from ocp_integrations.openai_agents import internals
from ocp_integrations.openai_agents.models import UNKNOWN, Choice, choice_of

HARNESS = "openai-agents"


class Member(NamedTuple):
    """An agent as a piece of a workflow."""

    name: str
    choice: Choice = UNKNOWN
    guardrail_names: dict[int, str] | None = None  # by the guardrail's `id`


class Team:
    def __init__(self, entries: Sequence[Agent[Any]], config: RunConfig) -> None:
        self._config = config
        self._agents, handoffs = _reach(entries)
        names = [each if isinstance(each, str) else each.name for each in self._agents]
        self._names = names if len(set(names)) == len(names) else distinct_names(names)
        self._edges = tuple([(self._names[source], self._names[target]) for source, target in handoffs])
        self._members = {
            id(agent): Member(name) if isinstance(agent, str) else _member(agent, name, config)
            for agent, name in zip(self._agents, self._names, strict=True)
        }

    def __contains__(self, agent: Agent[Any]) -> bool:
        return id(agent) in self._members

    def member(self, agent: Agent[Any]) -> Member:
        """An agent that only the run revealed is no declared piece, but its model is known."""
        return self._members.get(id(agent)) or _member(agent, agent.name, self._config)

    def named(self, name: str) -> Member:
        return next((each for each in self._members.values() if each.name == name), Member(name))

    def workflow(self, name: str | None = None, expanded: set[int] | None = None) -> Workflow:
        """`expanded` holds the agents whose tools are listed already: agents may be each other's tools."""
        expanded = set() if expanded is None else expanded
        fresh = self._members.keys() - expanded
        expanded |= fresh
        pieces = [self._piece(agent, expanded if id(agent) in fresh else None) for agent in self._agents]
        return workflow_of(name or self._names[0], tuple(pieces), self._edges)

    def _piece(self, agent: Agent[Any] | str, expanded: set[int] | None) -> Piece:
        name, choice, guardrail_names = self._members[id(agent)]
        if isinstance(agent, str):
            return Piece(name)
        guardrails: tuple[Guardrail, ...] = ()
        if guardrail_names:
            outputs = (guardrail_names[id(each)] for each in _output_guardrails(agent, self._config))
            guardrails = tuple(map(Guardrail, dict.fromkeys(outputs)))
        inner: tuple[Workflow, ...] = ()
        if expanded is not None and (
            tools := agent.tools and internals.agent_tools(agent.tools, self._config)
        ):
            inner = tuple([Team([tool], config).workflow(None, expanded) for tool, config in tools])
        return Piece(name, (choice.model,), guardrails, (), inner)


def workflow_of(
    name: str, pieces: tuple[Piece, ...] = (), edges: tuple[tuple[str, str], ...] = ()
) -> Workflow:
    return Workflow(name, HARNESS, pieces, edges, (), True, agents.__version__)


def guardrail_name(name: str, position: int) -> str:
    return f"guardrail-{position}" if name == "<lambda>" else name


def _reach(entries: Iterable[Agent[Any]]) -> tuple[list[Agent[Any] | str], dict[tuple[int, int], None]]:
    """Every agent that handoffs lead to, and the handoffs by position. A string is an agent's name alone."""
    found: list[Agent[Any] | str] = list({id(agent): agent for agent in entries}.values())
    position: dict[int | str, int] = {id(agent): index for index, agent in enumerate(found)}
    handoffs: dict[tuple[int, int], None] = {}
    for source, agent in enumerate(found):  # grows while we go
        for target in () if isinstance(agent, str) else _targets(agent):
            index = position.setdefault(target if isinstance(target, str) else id(target), len(found))
            if index == len(found):
                found.append(target)
            handoffs[source, index] = None
    return found, handoffs


def _targets(agent: Agent[Any]) -> Iterator[Agent[Any] | str]:
    for each in agent.handoffs:
        yield each if isinstance(each, Agent) else internals.handoff_target(each) or each.agent_name


def _member(agent: Agent[Any], name: str, config: RunConfig) -> Member:
    outputs = _output_guardrails(agent, config)
    guardrails = {
        id(each): each for each in (*outputs, *agent.input_guardrails, *(config.input_guardrails or ()))
    }
    if not guardrails:
        return Member(name, choice_of(agent, config))
    names = (guardrail_name(each.get_name(), index) for index, each in enumerate(guardrails.values(), 1))
    return Member(name, choice_of(agent, config), dict(zip(guardrails, distinct_names(names), strict=True)))


def _output_guardrails(agent: Agent[Any], config: RunConfig) -> list[internals.Guardrail]:
    return [*agent.output_guardrails, *(config.output_guardrails or ())]
