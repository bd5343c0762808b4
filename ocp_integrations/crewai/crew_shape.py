"""What a crew, a task or an agent declares."""

from collections import OrderedDict
from functools import lru_cache
from operator import attrgetter
from typing import Any

import crewai
from crewai import Crew, Process, Task
from crewai.tasks.conditional_task import ConditionalTask
from crewai.tasks.hallucination_guardrail import HallucinationGuardrail
from crewai.utilities.llm_utils import create_llm
from crewai.utilities.planning_handler import CrewPlanner
from msgspec import Struct

from ocp_integrations.crewai import internals
from ocp_integrations.crewai.usage import requested
from ocp_integrations.shim import Guardrail, Model, Piece, Workflow, distinct_names, raise_if_hosts

_start_time = attrgetter("start_time")

_MOST_TEMPLATES = 10_000
# Templates, keyed by the hash of the text that was filled in from them, so that no input is kept.
_templates: OrderedDict[int, str] = OrderedDict()

# Whether a task is conditional on the one before it, and which tasks' output it gets (None: all earlier
# ones).
_Needs = tuple[bool, tuple[str, ...] | None]


class CrewShape(Struct, frozen=True):
    workflow: Workflow
    # These three are by the id of a task or an agent.
    tasks: dict[int, str]
    output_files: dict[int, str]
    roles: dict[int, str]
    planning: str | None
    has_run: bool  # whether the crew had run before this kickoff


def workflow_of(name: str, *pieces: Piece, **order: Any) -> Workflow:
    return Workflow(name, "crewai", pieces, harness_version=crewai.__version__, **order)


def shape_of(crew: Crew) -> CrewShape:
    by_id = {id(task): task for task in crew.tasks}  # one listed twice runs twice
    tasks = list(by_id.values())
    has_run = any(map(_start_time, tasks)) or crew.checkpoint_kickoff_event_id is not None
    wanted = [task.name or f"task-{position}" for position, task in enumerate(tasks, 1)]
    *names, planning = distinct_names([*wanted, "planning"])
    roles = _roles(crew, has_run)
    pieces = _pieces(crew, tasks, names, roles)
    name_of = dict(zip(by_id, names, strict=True))
    edges = _edges(tuple(names), tuple([_needs(task, name_of) for task in tasks]))
    if crew.planning:
        pieces.insert(0, Piece(planning, models_of(CrewPlanner([], crew.planning_llm).planning_agent_llm)))
        edges += tuple([(planning, name) for name in names])
    workflow = workflow_of(crew.name or "crew", *pieces, edges=edges)
    files = {id(task): output_file(task, name_of[id(task)], has_run) for task in tasks if task.output_file}
    return CrewShape(workflow, name_of, files, roles, planning if crew.planning else None, has_run)


def remember_templates(crew: Crew, shape: CrewShape) -> None:
    """Note what the filled-in roles and paths stand for, in case they come back in a copy of the crew."""
    for agent in crew.agents:
        _remember_template(agent, "role", has_run=shape.has_run)
    for task in crew.tasks:
        if task.output_file:
            _remember_template(task, "output_file", has_run=shape.has_run)


def lone_workflow(name: str, agent: Any, guardrails: tuple[Guardrail, ...] = ()) -> Workflow:
    """The one-piece workflow of an agent or a task that is called by itself."""
    return workflow_of(name, Piece(name, _models_of_agent(agent), guardrails))


def workflow_of_agent(agent: Any) -> Workflow:
    return lone_workflow(role_of(agent), agent, declared_guardrails(agent))


def role_of(agent: Any) -> str:
    # A LiteAgent takes no inputs.
    written = _as_written(agent, "role") if hasattr(agent, "interpolate_inputs") else agent.role
    return _one_line(written) or "agent"


def output_file(task: Task, name: str, has_run: bool) -> str:
    return _as_written(task, "output_file", has_run=has_run) or f"{name}:output_file"


def check_names(worker: Any) -> list[str]:
    """A name for each guardrail of a task or an agent."""
    return _names_of(_guardrails(worker))


def declared_guardrails(worker: Any) -> tuple[Guardrail, ...]:
    guardrails = _guardrails(worker)
    if not guardrails:
        return ()
    return tuple(
        Guardrail(name, worker.guardrail_max_retries, _judge(guardrail, worker))
        for name, guardrail in zip(_names_of(guardrails), guardrails, strict=True)
        if not isinstance(guardrail, HallucinationGuardrail)  # it passes everything
    )


def models_of(llm: Any) -> tuple[Model, ...]:
    if llm is None:
        return ()
    if isinstance(llm, str):
        return _named_models(llm)
    model, _, effort = requested(llm)
    return (Model(model, effort),)


def _models_of_agent(agent: Any) -> tuple[Model, ...]:
    """An agent's models. Given `llm=[a, b]`, CrewAI has `router_llm` pick one for each task, so all count."""
    if agent is None:
        return ()
    fields = vars(agent)
    choices = fields.get("llm_choices")
    if not choices or agent.llm is not choices[0].llm:  # an `llm` that was assigned later is used alone
        return models_of(agent.llm)
    llms = (*(choice.llm for choice in choices), fields.get("router_llm"))
    return tuple(dict.fromkeys(model for llm in llms for model in models_of(llm)))


@lru_cache(maxsize=64)
def _named_models(name: str) -> tuple[Model, ...]:
    """A manager's or planner's model, from its name.

    CrewAI builds that LLM later, and its requests may drop the name's prefix.
    """
    try:
        return models_of(create_llm(name))
    except Exception as error:  # CrewAI is about to raise this to the user
        raise_if_hosts(error)
        return (Model(name),)


def _pieces(crew: Crew, tasks: list[Task], names: list[str], roles: dict[int, str]) -> list[Piece]:
    managed = crew.process is Process.hierarchical
    pieces = []
    staffing: dict[int, tuple[tuple[Model, ...], tuple[Workflow, ...]]] = {}  # by the agent's id
    for task, name in zip(tasks, names, strict=True):
        agent = crew.manager_agent if managed else task.agent
        key = id(agent)
        if key not in staffing:
            coworkers = crew.agents if managed or (agent and agent.allow_delegation) else ()
            inner = [lone_workflow(roles[id(each)], each) for each in coworkers if each is not agent]
            staffing[key] = _models_of_agent(agent) if agent else models_of(crew.manager_llm), tuple(inner)
        models, coworker_workflows = staffing[key]
        pieces.append(Piece(name, models, declared_guardrails(task), (), coworker_workflows))
    return pieces


def _needs(task: Task, name_of: dict[int, str]) -> _Needs:
    context = task.context
    if isinstance(context, list):
        return isinstance(task, ConditionalTask), tuple(filter(None, map(name_of.get, map(id, context))))
    return isinstance(task, ConditionalTask), None if context and not task.async_execution else ()


@lru_cache(maxsize=256)
def _edges(names: tuple[str, ...], needs: tuple[_Needs, ...]) -> tuple[tuple[str, str], ...]:
    edges: dict[tuple[str, str], None] = {}
    for position, (is_conditional, context) in enumerate(needs):
        earlier = names[:position]
        sources = (*(earlier[-1:] if is_conditional else ()), *(earlier if context is None else context))
        edges.update({(source, names[position]): None for source in sources})
    return tuple(edges)


def _roles(crew: Crew, has_run: bool) -> dict[int, str]:
    wanted = [
        _one_line(_as_written(agent, "role", has_run=has_run)) or f"agent-{position}"
        for position, agent in enumerate(crew.agents, 1)
    ]
    return dict(zip(map(id, crew.agents), distinct_names(wanted), strict=True))


def _as_written(thing: Any, field: str, *, has_run: bool = False) -> str | None:
    """A role or an output path as the developer wrote it, such as `{topic} researcher`.

    CrewAI overwrites the field with the filled-in text, and keeps the template elsewhere. A copy or a
    checkpoint of a crew that `has_run` gets only the filled-in text, and takes it for the template. The
    result is then None, unless this process saw the original.
    """
    text: str = getattr(thing, field)
    try:
        template = internals.template_of(thing, field)
    except LookupError:
        return None
    if template is not None and template != text:
        return template
    return _templates.get(hash((field, text)), None if has_run else text)


def _remember_template(thing: Any, field: str, *, has_run: bool) -> None:
    written = _as_written(thing, field, has_run=has_run)
    if written is None:
        return
    key = hash((field, getattr(thing, field)))
    _templates.pop(key, None)
    _templates[key] = written
    if len(_templates) > _MOST_TEMPLATES:
        _templates.popitem(last=False)


def _one_line(role: str | None) -> str:
    # A role from a YAML block ends in a line break.
    return " ".join((role or "").split())


def _guardrails(worker: Any) -> list[Any]:
    if isinstance(worker, Task):
        return internals.guardrails_of(worker)
    guardrail = getattr(worker, "guardrail", None)
    return [guardrail] if guardrail else []


def _names_of(guardrails: list[Any]) -> list[str]:
    wanted = [
        name if (name := getattr(guardrail, "__name__", "")).isidentifier() else f"guardrail-{position}"
        for position, guardrail in enumerate(guardrails, 1)
    ]
    return distinct_names(wanted)


def _judge(guardrail: Any, worker: Any) -> Model | None:
    llm = worker.llm if isinstance(guardrail, str) else getattr(guardrail, "llm", None)
    return next(iter(models_of(llm)), None)
