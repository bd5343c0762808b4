"""The `ext` keys that say how a run's loops were read, and the `gates=` line that removes the doubt."""

import json
from collections.abc import Mapping

from ocp_integrations.document.vocabulary import EXT

# run.ext: loops that ran and may be repair, as {deciding node: the node that it sent work back to}.
UNDECIDED_LOOPS = EXT + "undecided_loops"
# run.ext, beside the above: those loops and the inferred gates, since `gates=` switches inference off.
SUGGESTED_GATES = EXT + "suggested_gates"
# run.ext: the gates that let work go on after a refusal, with nothing to show if it passed or they gave up.
UNDECIDED_EXITS = EXT + "undecided_exits"
# signal.ext: what a router's verdict rests on, as a list such as ["label:revise", "flag:approved"].
EVIDENCE = EXT + "evidence"


def gates_line(suggested: Mapping[str, str]) -> str:
    """The option to paste, from a run's `SUGGESTED_GATES`: `gates={"review": "write"}`."""
    return f"gates={json.dumps(dict(suggested), ensure_ascii=False)}"
