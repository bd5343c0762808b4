"""`ocp signal`: add verdicts, scores and events to a stored run."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ocp_integrations.cli import opening, printing

if TYPE_CHECKING:
    from ocp_integrations.document.vocabulary import Json
    from ocp_integrations.recording.stored_run import StoredRun

_TRUTHS = {"true": True, "false": False}


def signal(
    run: Annotated[
        str, typer.Argument(help="A run's id or the start of one, or the path or URL of its document.")
    ],
    signals: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME=VALUE]...",
            help="A verdict (pass, fail, true, false, accept, reject or error) or a score (a number).",
            show_default=False,
        ),
    ] = None,
    event: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[=REFERENCE]", help="What became of the result, such as revert=4f2a9c1."),
    ] = None,
    tier: Annotated[str, typer.Option(help="verified, reported, heuristic or asserted.")] = "reported",
    output: Annotated[
        str | None,
        typer.Option(help="The folder or URL that holds the run. Default: OCP_OUTPUT, else ocp-runs."),
    ] = None,
) -> None:
    """Add verdicts, scores or events to a finished run: all of them, or none."""
    from ocp_integrations.views.text import printable

    with printing.input_errors():
        typed = _typed_signals(signals or [], event or [], tier.strip().lower())
        stored = _open(run, output)
        rule = stored.rule
        for each in typed:
            each["name"] = _as_the_rule_spells(each["name"], _names_read(rule, each["kind"]))
        _check_one_value_each(typed)
        stored.add_all(typed)
    print(printable(f"Added {len(typed)} to run {stored.id!r}."))
    for each in typed:
        read = _names_read(rule, each["kind"])
        if rule and each["name"] not in read and each["kind"] != "score":
            printing.tell(
                f"The run's rule does not read the {each['kind']} {each['name']!r}, only {', '.join(read)}."
            )


def _typed_signals(pairs: list[str], events: list[str], tier: Any) -> "list[Json]":
    from ocp_integrations.recording.signals import Signals

    class Collected(Signals):
        def _add(self, signal: "Json") -> None:
            typed.append(signal)

    typed: list[Json] = []
    if not pairs and not events:
        raise ValueError("give at least one signal, such as tests=pass")
    for pair in pairs:
        name, equals, value = map(_bare, _bare(pair).rpartition("="))
        if not (equals and name and value) or "=" in name:
            raise ValueError(f"write {pair[:80]!r} as one NAME=VALUE, such as tests=pass or quality=0.9")
        try:
            score = float(value)
        except ValueError:
            if value[0].isdigit():
                raise ValueError(f"write the score {name!r} as a plain number, such as 0.9") from None
            Collected().verdict(name, _TRUTHS.get(value.lower(), value.lower()), tier=tier)
        else:
            Collected().score(name, score, tier=tier)
    for event in events:
        name, _, reference = map(_bare, _bare(event).partition("="))
        Collected().event(name, reference, tier=tier)
    return typed


def _bare(text: str) -> str:
    """Strip spaces, and the quotes that Windows's shell or a CI file passes on."""
    text = text.strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _open(run: str, output: str | None) -> "StoredRun":
    from ocp_integrations.recording.stored_run import UnknownRunError, open_named_run

    run = run.strip()
    try:
        try:
            return open_named_run(run, output=output)
        except UnknownRunError:
            if not run or run.endswith(".json"):
                raise
        with opening.opened([output] if output else None) as corpus:
            found = corpus.find(run)
        # A loose document may have any name, while an archived one has no path of its own.
        place = found.location or ""
        return open_named_run(found.id if ".parquet#" in place else place, output=output)
    except LookupError as error:
        printing.fail(f"Error: {error}")


def _names_read(rule: "Json | None", kind: str) -> list[str]:
    """The names of this kind that the rule reads.

    Verdicts and scores share a list, so a mix-up is refused.
    """
    from ocp_integrations.reading.acceptance import OVERTURNING_EVENTS

    rule = rule or {}
    if kind == "event":
        return list(rule.get("excludes_events") or OVERTURNING_EVENTS)
    return [*(rule.get("requires") or ()), *filter(None, [(rule.get("score") or {}).get("name")])]


def _as_the_rule_spells(name: str, known: list[str]) -> str:
    alike = [each for each in known if each.casefold() == name.casefold()]
    if len(alike) > 1 and name not in alike:
        raise ValueError(f"{name!r} could mean {' or '.join(map(repr, alike))}")
    return alike[0] if len(alike) == 1 else name


def _check_one_value_each(signals: "Iterable[Json]") -> None:
    values: dict[str, object] = {}
    for each in signals:
        if each["kind"] != "event" and values.setdefault(each["name"], each["value"]) != each["value"]:
            raise ValueError(f"{each['name']!r} is given two values")
