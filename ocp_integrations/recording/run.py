"""The run object, through which the user adds what no framework knows: verdicts, labels and spend."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import ref

from pydantic_core import from_json

from ocp_integrations.cost.responses import read_usage
from ocp_integrations.document.vocabulary import FEEDBACK, Json, Tier
from ocp_integrations.mapping.facts import ArtifactTouched, Description, Signalled
from ocp_integrations.mapping.log import facts_of
from ocp_integrations.mapping.totals import Totals
from ocp_integrations.recording import context
from ocp_integrations.recording.blocking import call_blocking
from ocp_integrations.recording.live import LiveRun, Rank
from ocp_integrations.recording.options import LabelValue, checked_labels
from ocp_integrations.recording.requests import Request, claim
from ocp_integrations.recording.signals import Signals, check_against_rule, verdict_signal
from ocp_integrations.storage import service
from ocp_integrations.storage.names import document_name

if TYPE_CHECKING:
    from ocp_integrations.document.models import Document


class Run(Signals):
    """A run, while it is open and afterwards. What is added after its end is stored at once.

    Outside a run, `current_run()` gives a falsy one that checks its arguments and records nothing.

    Examples:
        >>> with ocp.run(acceptance=["tests"]) as run:
        ...     run.verdict("tests", run_tests(graph.invoke(state)))
        >>> run.id, run.path, run.totals.usd
    """

    def __init__(self, live: LiveRun | None) -> None:
        self._live = live

    def __bool__(self) -> bool:
        return self._live is not None

    def __repr__(self) -> str:
        return f"<Run {self.id}>"

    @property
    def id(self) -> str | None:
        """The run's id. In a block whose first call is a resume, it becomes the paused run's id."""
        return self._live.id if self._live else None

    @property
    def path(self) -> Path | str | None:
        """Where the document is, or will be: a path, or a URL when `output` is one."""
        if self._live is None:
            return None
        draft = self._live.draft
        location = service.current.outbox(draft.options).store.locate(document_name(draft.id))
        return location if "://" in location else Path(location)

    @property
    def document(self) -> "Document | None":
        """The stored document, or while the run is open, the document so far."""
        from ocp_integrations.document.models import Document

        return Document.model_validate_json(_document_bytes(self._live)) if self._live else None

    def summary(self) -> str:
        """What `ocp show` prints for this run."""
        from ocp_integrations.views.terminal import summary_text

        return summary_text(from_json(_document_bytes(self._live))) if self._live else "No run was recorded."

    def _repr_html_(self) -> str | None:
        from ocp_integrations.views.html import notebook_html

        return notebook_html(from_json(_document_bytes(self._live))) if self._live else None

    @property
    def totals(self) -> Totals:
        """Tokens, requests and dollars so far, from before a pause too."""
        return self._live.totals() if self._live else Totals()

    def verdict(
        self,
        name: str,
        passed: bool | str,
        *,
        tier: Tier = "reported",
        of: str | None = None,
        feedback: str | None = None,
    ) -> None:
        """Say whether a check passed.

        Args:
            name: The check, as the run's `acceptance` names it.
            passed: A bool, or "pass", "fail", "accept", "reject" or "error".
            tier: How sure it is: "verified", "reported", "heuristic" or "asserted".
            of: A node. The verdict judges its latest attempt, and after a refusal its next attempt is a
                repair. If no work of that node was recorded, the verdict is about the run, with a warning.
            feedback: Kept only under `privacy="full"`.

        Raises:
            ValueError: For a bad value, or an `of` that is a gate, lacks its path, or is a node misspelt.

        Example:
            ```python
            run.verdict("tests", result.returncode == 0, tier="verified", of="write_code")
            ```
        """
        signal = verdict_signal(name, passed, tier)
        if not isinstance(of, str | None):
            raise TypeError(f"of= takes a node's name, not {type(of).__name__}")
        if self._live is None:
            return
        if of is not None and not self._live.can_judge(of):
            of = None
        if text := self._live.text(feedback):
            signal["ext"] = {FEEDBACK: text}
        self._add(signal, None if passed == "error" else of)

    def label(self, **labels: LabelValue) -> None:
        """Add labels, over any of the same name.

        Args:
            **labels: Strings, numbers, bools or UUIDs.

        Example:
            ```python
            run.label(tenant="acme", plan="pro")
            ```
        """
        checked = checked_labels(labels)
        if live := self._live:
            live.describe(Rank.LABEL, {"labels": checked})
            live.save_if_closed()

    def artifact(self, path: str | os.PathLike[str], read: bool = False) -> None:
        """Record the current attempt, else the latest, as a file's writer or reader.

        Args:
            path: The file. Only this is recorded, and the file is never opened.
            read: True if the attempt read it.

        Example:
            ```python
            run.artifact("report.md")
            ```
        """
        locator = os.fsdecode(path)
        if not locator:
            raise ValueError("an artifact needs a path")
        if live := self._live:
            live.tell(ArtifactTouched(live.now(), self._step_key(), locator, bool(read)))
            live.save_if_closed()

    def usage(
        self,
        response_or_model: Any,
        *,
        provider: str | None = None,
        model: str | None = None,
        usd: float | None = None,
        service_tier: str | None = None,
        **counts: float,
    ) -> None:
        """Charge the innermost attempt for spend that was not seen. A request that was seen counts once.

        Args:
            response_or_model: A provider's response, a line of a batch's results, or the name of a model
                or a service.
            provider: Who served it, where the response does not say, such as "azure" or "groq".
            model: The model of a response that names none.
            usd: What it cost, in place of any price. With a name and no counts, it is a fee.
            service_tier: Such as "batch" or "flex", where the response does not say.
            **counts: With a name: `input_tokens` (uncached), `cached_input_tokens`,
                `cache_creation_tokens`, `output_tokens`, `reasoning_tokens`, or units such as
                `web_searches` and `audio_seconds`.

        Example:
            ```python
            run.usage("tavily-search", usd=0.008)
            ```
        """
        requested, reply = read_usage(response_or_model, counts, model, usd, service_tier)
        if self._live is not None:
            provider = provider or reply.provider
            reply = reply if isinstance(response_or_model, str) else claim(self._live, reply)
            Request(self._live, self._step_key(), requested, provider, None, by_hand=True).end(reply)

    def _add(self, signal: Json, of: str | None = None) -> None:
        if live := self._live:
            check_against_rule(signal, _acceptance_rule(live))
            live.tell(Signalled(live.now(), signal, of, None))
            live.save_if_closed()

    def _step_key(self) -> int | None:
        run, step_key = context.whereabouts()
        return step_key if run is self._live else None


NO_RUN = Run(None)


def run_of(live: LiveRun) -> Run:
    """The one run object of a live run."""
    run: Run | None = live.watchers[Run]() if Run in live.watchers else None
    if run is None:
        run = Run(live)
        live.watchers[Run] = ref(run)  # weak, or the two would wait for the garbage collector
    return run


def current_run() -> Run:
    """The run that the calling node, task or tool is in; outside any, a falsy one that does nothing.

    Example:
        ```python
        def search(query):
            ocp.current_run().usage("tavily-search", usd=0.008)
        ```
    """
    live, _ = context.whereabouts()
    return NO_RUN if live is None else run_of(live)


def _document_bytes(live: LiveRun) -> bytes:
    return call_blocking(service.current.document_of, live.draft)


def _acceptance_rule(live: LiveRun) -> Json | None:
    earlier = live.earlier_facts()
    rule: Json | None = live.draft.options.get("acceptance")
    if rule is None and earlier:
        return Description(facts_of(earlier)).values.get("acceptance")
    return rule
