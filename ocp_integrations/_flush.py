"""`flush`. It imports nothing of ours, since a signal handler can call it in the middle of such an import."""

from _thread import TIMEOUT_MAX
from collections.abc import Callable

store_finished_runs: Callable[[float | None], bool] | None = None  # set before the first run can begin


def flush(timeout: float | None = None) -> bool:
    """Store every finished run now. It is safe in a signal handler.

    Args:
        timeout: Seconds for which a write that fails is tried again. Without one, the wait ends at the
            first failure, or after 45 seconds with no progress. What is not stored stays queued.

    Returns:
        Whether all finished runs are stored. Once the process has lost a run, always False.

    Example:
        ```python
        if not ocp.flush(timeout=5):
            print("Some runs are still waiting.")
        ```
    """
    if timeout is not None and not 0 <= timeout <= TIMEOUT_MAX:
        raise ValueError(f"timeout must be a number of seconds or None, not {timeout!r}")
    return store_finished_runs is None or store_finished_runs(timeout)
