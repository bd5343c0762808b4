"""`ocp signal`: add verdicts, scores and events to a stored run."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from ocp_integrations.cli.printing import fail

if TYPE_CHECKING:
    from ocp_integrations.recording.signals import Signals


def signal(
    run: Annotated[str, typer.Argument(help="A run's id, or the path or URL of its document.")],
    signals: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME=VALUE]...",
            help="A verdict (pass, fail, accept, reject or error) or a score (a number).",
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
    """Add verdicts, scores or events to a finished run."""
    from ocp_integrations.recording.run import NO_RUN
    from ocp_integrations.recording.stored_run import UnknownRunError, open_named_run

    pairs, events = signals or [], event or []
    try:
        if not pairs and not events:
            raise ValueError("give at least one signal, such as tests=pass")
        _add_all(NO_RUN, pairs, events, tier)  # checks every value before any is stored
        stored = open_named_run(run, output=output)
        _add_all(stored, pairs, events, tier)
    except (UnknownRunError, ValueError, OSError, ImportError) as error:
        fail(f"Error: {error}")
    typer.echo(f"Added {len(pairs) + len(events)} to run {stored.id!r}.")


def _add_all(run: "Signals", pairs: list[str], events: list[str], tier: Any) -> None:
    for pair in pairs:
        name, equals, value = pair.rpartition("=")
        if not equals:
            raise ValueError(f"write {pair!r} as NAME=VALUE, such as tests=pass or quality=0.9")
        try:
            score = float(value)
        except ValueError:
            run.verdict(name, value.lower(), tier=tier)
        else:
            run.score(name, score, tier=tier)
    for event in events:
        name, _, reference = event.partition("=")
        run.event(name, reference, tier=tier)
