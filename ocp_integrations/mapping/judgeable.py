"""The nodes of an open run that a user's verdict can judge."""

from ocp_integrations.mapping.facts import Fact
from ocp_integrations.mapping.history import History
from ocp_integrations.mapping.log import Log, facts_of


class Judgeable:
    """Reads each fact about once, so that a verdict in every turn stays cheap in a long run."""

    def __init__(self) -> None:
        self._history = History([])
        self._earlier: Log | None = None
        self._read = 0

    def check(self, node: str, earlier: Log, own: list[Fact]) -> None:
        """Raises `ValueError` unless `node` has done work in the `earlier` segments or in our `own`."""
        if earlier is self._earlier:
            unread = own[self._read :]
            self._history.read(unread)
            self._read += len(unread)
            if self._did_work(node):
                return
        own = own[:]
        self._history, self._earlier, self._read = History(facts_of(earlier) + own), earlier, len(own)
        if not self._did_work(node):
            known = ", ".join(sorted(filter(self._did_work, self._history.latest))) or "none yet"
            raise ValueError(f"of={node!r} names no node whose work this run can judge; those are: {known}")

    def _did_work(self, node: str) -> bool:
        latest = self._history.latest.get(node)
        return latest is not None and not (latest.check or latest.gate)
