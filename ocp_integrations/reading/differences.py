"""How two configurations differ, in words."""

from collections.abc import Iterable, Iterator

from ocp_integrations.document.vocabulary import BUDGET_UNDECLARED, Json
from ocp_integrations.reading.configurations import Configuration, text_of


def differences(base: Configuration, new: Configuration) -> list[str]:
    if base.id == new.id:
        return []
    found = [*_shape(base.workflow, new.workflow), *_settings(base.settings, new.settings)]
    if not (base.workflow and new.workflow) and base.name != new.name:
        found.insert(0, _changed("the workflow", base.name, new.name))
    return found or ["the workflows differ in a detail, such as an artifact or a nested workflow"]


def _shape(base: Json, new: Json) -> Iterator[str]:
    if not (base and new):
        return
    before, after = ({piece["id"]: piece for piece in each["pieces"]} for each in (base, new))
    yield from _added_and_removed("the step", before, after)
    for piece in before:
        for field, default in (("role", None), ("width", 1)):
            old = before[piece].get(field, default)
            if piece in after and old != after[piece].get(field, default):
                yield _changed(f"{piece}: {field}", old, after[piece].get(field, default))
    common = before.keys() & after.keys()
    yield from _added_and_removed("the link", _links(base, common), _links(new, common))
    yield from _control(base.get("control") or {}, new.get("control") or {})


def _links(workflow: Json, pieces: set[str]) -> list[str]:
    """The links between pieces, as `a -> b`. In a workflow, each passes through an artifact."""
    edges = workflow.get("edges") or ()
    return [
        f"{source} -> {target}"
        for source, artifact in edges
        for origin, target in edges
        if origin == artifact and source in pieces and target in pieces
    ]


def _control(base: Json, new: Json) -> Iterator[str]:
    yield from _added_and_removed("the gate", base.get("gates") or (), new.get("gates") or ())
    loops = (
        [f"{gate} -> {piece}" for gate, piece in (each.get("repair") or {}).items()] for each in (base, new)
    )
    yield from _added_and_removed("the repair loop", *loops)
    if _budget(base) != _budget(new):
        yield _changed("the budget of rounds", _budget(base), _budget(new))


def _budget(control: Json) -> object:
    """The declared budget of rounds, or None where the document has only the stand-in for no limit."""
    ext = control.get("ext")
    return None if isinstance(ext, dict) and ext.get(BUDGET_UNDECLARED) else control.get("budget")


def _settings(base: dict[str, Json], new: dict[str, Json]) -> Iterator[str]:
    """The changes in settings, in words. One that several steps share, as a variant does, is given once."""
    steps_of: dict[str, list[str]] = {}
    for step in filter(new.__contains__, base):
        before, after = _flat(base[step]), _flat(new[step])
        for field in before | after:
            if before.get(field) != after.get(field):
                steps_of.setdefault(_changed(field, before.get(field), after.get(field)), []).append(step)
    return (f"{', '.join(steps)}: {change}" for change, steps in steps_of.items())


def _flat(setting: Json) -> Json:
    options = setting["options"] if isinstance(setting["options"], dict) else {}
    fields = {field: value for field, value in setting.items() if field != "options"}
    return fields | {f"option {name}": value for name, value in options.items()}


def _added_and_removed(what: str, before: Iterable[object], after: Iterable[object]) -> Iterator[str]:
    old, new = set(map(text_of, before)), set(map(text_of, after))
    yield from (f"adds {what} {name}" for name in sorted(new - old))
    yield from (f"removes {what} {name}" for name in sorted(old - new))


def _changed(what: str, before: object, after: object) -> str:
    old, new = ("none" if value is None else text_of(value) for value in (before, after))
    return f"{what} changes from {old} to {new}"
