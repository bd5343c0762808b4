"""The nodes of an open run that a user's verdict can judge."""

from difflib import get_close_matches

from ocp_integrations._trouble import warn_once
from ocp_integrations.mapping.facts import Fact
from ocp_integrations.mapping.history import History
from ocp_integrations.mapping.log import Log, facts_of


class Judgeable:
    """Checks the `of=` of verdicts. It reads each fact about once, so it stays cheap in a long run."""

    def __init__(self) -> None:
        self._history = History([])
        self._earlier: Log = {}
        self._read = 0

    def check(self, node: str, earlier: Log, own: list[Fact], *, lacks_earlier: bool) -> bool:
        """Whether `node` has done work, in the `earlier` segments or in our `own`.

        Raises `ValueError` only where the name itself is at fault. Any other name may be that of a node which
        has not run, or of one in a workflow that no hook saw, and that is no fault of the caller's.
        """
        if self._read and earlier.keys() == self._earlier.keys():
            unread = own[self._read :]
            self._history.read(unread)
            self._read += len(unread)
            if self._did_work(node):
                return True
        own = own[:]
        self._history, self._earlier, self._read = History(facts_of(earlier) + own), earlier, len(own)
        if self._did_work(node):
            return True
        known = ", ".join(sorted(filter(self._did_work, self._history.latest))) or "none yet"
        if not lacks_earlier and self._is_wrong(node):
            raise ValueError(f"of={node!r} names no node whose work this run can judge; those are: {known}")
        message = "of=%r names no work that was recorded in this run (%s), so the verdict is about the run."
        warn_once(("verdict of", node), message, node, f"there is: {known}")
        return False

    def _did_work(self, node: str) -> bool:
        latest = self._history.latest.get(node)
        return latest is not None and not (latest.check or latest.gate)

    def _is_wrong(self, node: str) -> bool:
        """Whether `node` names a gate, a nested node without its path, or a declared piece misspelt."""
        if node in self._history.latest:
            return True
        layouts = self._history.calls.layouts.values()
        declared = {each for layout in layouts for each in layout.nodes.values()}
        if node in declared or node.partition("/")[0] in declared:
            return False
        is_nested = any(each.endswith(f"/{node}") for each in self._history.latest)
        return is_nested or any(_is_slip(node, each) for each in declared)


def _is_slip(given: str, name: str) -> bool:
    """Whether `given` is a typo of `name`, such as "writter". "write", "writers" and "writer2" are not."""
    has_same_letters = set(given) == set(name) and not any(map(str.isdigit, given))
    is_within = given in name or name in given
    return has_same_letters and not is_within and bool(get_close_matches(given, [name], cutoff=0.8))
