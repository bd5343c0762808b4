"""The agents that a call can reach, as a workflow.

Agents are mutable and often rebuilt for each request, so every call walks them again. The result is a
plain value, and all that follows from it is cached by the mapping.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import agents
from agents import Agent, RunConfig
from msgspec import Struct

from ocp_integrations.openai_agents import internals
from ocp_integrations.openai_agents.model_choice import UNKNOWN, Choice, choice_of
from ocp_integrations.shim import Guardrail, Piece, Workflow, distinct_names

Handoffs = tuple[tuple[str, str], ...]

_UNNAMED_TRACE = "Agent workflow"


class Member(Struct, frozen=True):
    """An agent as a piece of a workflow."""

    name: str
    choice: Choice = UNKNOWN
    output_guardrails: tuple[Guardrail, ...] = ()
    guardrail_names: dict[int, str] | None = None  # of input guardrails too, by the object's `id`


class Team:
    def __init__(self, entries: Sequence[Agent[Any]], config: RunConfig) -> None:
        self._config = config
        self._agents, handoffs = _reach(entries)
        given = [each if isinstance(each, str) else each.name for each in self._agents]
        names = _told_apart(given)
        # Two agents share a name, or a hand-made handoff may pick any agent of that name.
        self.names_mislead = names is not given or str in map(type, self._agents)
        self._handoffs = tuple([(names[source], names[target]) for source, target in handoffs])
        self._members = {
            id(agent): Member(name) if isinstance(agent, str) else _member(agent, name, config)
            for agent, name in zip(self._agents, names, strict=True)
        }

    def __contains__(self, agent: Agent[Any]) -> bool:
        return id(agent) in self._members

    def member(self, agent: Agent[Any]) -> Member:
        """The member for `agent`.

        One that only the run revealed is not a declared piece, but has its model.
        """
        return self._members.get(id(agent)) or _member(agent, agent.name, self._config)

    def named(self, name: str) -> Member | None:
        for member in self._members.values():
            if member.name == name:
                return member
        return None

    def workflow(self, name: str | None = None, expanded: set[int] | None = None) -> Workflow:
        """The team as a `Workflow`.

        `expanded` holds the agents whose tools are listed already, since agents may be each other's tools.
        """
        expanded = set() if expanded is None else expanded
        fresh = self._members.keys() - expanded
        expanded |= fresh
        pieces = []
        for agent, member in zip(self._agents, self._members.values(), strict=True):
            if isinstance(agent, str):
                pieces.append(Piece(member.name))
                continue
            inner = self._tools_of(agent, expanded) if agent.tools and id(agent) in fresh else ()
            pieces.append(Piece(member.name, (member.choice.model,), member.output_guardrails, (), inner))
        own_name = name if name and name != _UNNAMED_TRACE else pieces[0].name
        return workflow_of(own_name, tuple(pieces), self._handoffs)

    def _tools_of(self, agent: Agent[Any], expanded: set[int]) -> tuple[Workflow, ...]:
        tools = internals.agent_tools(agent.tools, self._config) or ()
        return tuple([Team([tool], config).workflow(None, expanded) for tool, config in tools])


def workflow_of(name: str, pieces: tuple[Piece, ...] = (), handoffs: Handoffs = ()) -> Workflow:
    return Workflow(
        name, "openai-agents", pieces, handoffs, shares_pieces=True, harness_version=agents.__version__
    )


def guardrail_name(name: str, position: int) -> str:
    return f"guardrail-{position}" if name == "<lambda>" else name


def _told_apart(names: list[str]) -> list[str]:
    return names if len(set(names)) == len(names) else distinct_names(names)


def _reach(entries: Iterable[Agent[Any]]) -> tuple[list[Agent[Any] | str], dict[tuple[int, int], None]]:
    """Every agent that handoffs reach, and the handoffs as index pairs.

    A string is an agent known only by name.
    """
    found: list[Agent[Any] | str] = list({id(agent): agent for agent in entries}.values())
    position: dict[int | str, int] = {id(agent): index for index, agent in enumerate(found)}
    handoffs: dict[tuple[int, int], None] = {}
    for source, agent in enumerate(found):  # `found` grows during the loop
        for target in () if isinstance(agent, str) or not agent.handoffs else _targets(agent):
            index = position.setdefault(target if isinstance(target, str) else id(target), len(found))
            if index == len(found):
                found.append(target)
            handoffs[source, index] = None
    return found, handoffs


def _targets(agent: Agent[Any]) -> Iterator[Agent[Any] | str]:
    for each in agent.handoffs:
        yield each if isinstance(each, Agent) else internals.handoff_target(each) or each.agent_name


def _member(agent: Agent[Any], name: str, config: RunConfig) -> Member:
    outputs = (*agent.output_guardrails, *(config.output_guardrails or ()))
    inputs = (*agent.input_guardrails, *(config.input_guardrails or ()))
    if not (outputs or inputs):
        return Member(name, choice_of(agent, config))
    guardrails = {id(each): each for each in (*outputs, *inputs)}
    given = [guardrail_name(each.get_name(), index) for index, each in enumerate(guardrails.values(), 1)]
    names = dict(zip(guardrails, _told_apart(given), strict=True))
    gates = dict.fromkeys(Guardrail(names[id(each)]) for each in outputs)
    return Member(name, choice_of(agent, config), tuple(gates), names)
