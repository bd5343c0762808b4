"""`OCPListener`: the one line that records CrewAI."""

from typing import Unpack

from crewai import CrewOutput
from crewai.events import BaseEventListener
from crewai.events.event_bus import CrewAIEventsBus

from ocp_integrations.crewai import bus_fallback, delivery, scopes
from ocp_integrations.shim import NO_RUN, Options, Run, RunRecorder, guarded, logger, run_of


class OCPListener(BaseEventListener):
    """Writes each kickoff of a crew, flow or agent in this process as one OCP document.

    It stays registered without a reference to it. Of several listeners, the newest open one records.

    Args:
        **options: Any option of `ocp.run()`, such as `output`, `labels` or `max_usd`. `labels_from` names
            keys of a crew's, an agent's or a task's `fingerprint.metadata`.

    Example:
        ```python
        listener = OCPListener(labels={"app": "desk"}, max_usd=0.50)
        result = crew.kickoff()
        print(listener.run_of(result).totals.usd)
        ```
    """

    def __init__(self, **options: Unpack[Options]) -> None:
        self._recorder = RunRecorder(**options)
        super().__init__()

    def setup_listeners(self, crewai_event_bus: CrewAIEventsBus) -> None:
        if self._recorder.enabled:
            delivery.add_listener(self._recorder)
        else:
            logger.debug("OCPListener records nothing, because OCP_DISABLED is set.")

    def close(self) -> None:
        """Record no further kickoffs. Those under way are recorded to their end."""
        delivery.remove_listener(self._recorder)
        self._recorder.close()

    def run_of(self, kicked_off: object) -> Run:
        """Find the run of a kickoff, to read it or to add a verdict.

        Args:
            kicked_off: The result of a crew's or an agent's kickoff, which is safe when kickoffs overlap.
                Or a crew, flow or agent, for its latest run.

        Returns:
            The run. If none was recorded, a falsy one that does nothing.

        Example:
            ```python
            listener.run_of(crew.kickoff()).verdict("published", True)
            ```
        """
        guarded(scopes.here)()  # writes a kickoff that was interrupted here
        # CrewAI's end event holds the last task's output, and not the crew's.
        candidates = kicked_off.tasks_output[::-1] if isinstance(kicked_off, CrewOutput) else [kicked_off]
        kickoff = next(filter(None, map(scopes.kickoff_of, candidates)), None)
        kickoff = kickoff or bus_fallback.kickoff_of(kicked_off)
        return run_of(kickoff.call.run) if kickoff else NO_RUN
