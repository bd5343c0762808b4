"""The constants and `ext` keys that writing and reading documents share."""

from typing import Any, Literal, get_args

Json = dict[str, Any]

OCP_VERSION = "0.3"
PRODUCER_NAME = "ocp-integrations"
DOCUMENT_SUFFIX = ".ocp.json"
USD_DIGITS = 12  # hides the float error of a sum, far below any provider's smallest charge

Tier = Literal["verified", "reported", "heuristic", "asserted"]
TIERS: tuple[Tier, ...] = get_args(Tier)  # strongest first

# How a step, a call or a run stopped. `refused` is a guardrail's tripwire ending the call, and `stopped`
# is a run that reached its `max_usd` or `max_requests`.
Ending = Literal["finished", "refused", "failed", "canceled", "paused", "lost", "stopped"]

EXT = "dev.ocp_integrations."

# run.ext
ENDING = EXT + "ending"
ERROR_TYPE = EXT + "error_type"
CONTINUES = EXT + "continues"
WAITED_SECONDS = EXT + "waited_seconds"
SEGMENTS = EXT + "segments"
FACTS = EXT + "facts"
TRACES = EXT + "traces"  # ids in other tools, as {"otel": [...], "langchain": [...], "openai_agents": [...]}
OUTSIDE_RUNS = EXT + "outside_runs"  # true for the run that holds a minute's requests made outside any run

# attempt.ext
UNMETERED_REQUESTS = EXT + "unmetered_requests"
UNMETERED_REASONS = EXT + "unmetered_reasons"
OWN_ROUND = EXT + "own_round"
TOOLS = EXT + "tools"
VERTEX_BORROWED = EXT + "vertex_borrowed"

# Only under privacy="full": run.ext and attempt.ext, and signal.ext
ERROR_MESSAGE = EXT + "error_message"
FEEDBACK = EXT + "feedback"

# signal.ext, edge.ext, configuration.ext, control.ext and cost.ext
LATE = EXT + "late"
RELATION = EXT + "relation"
INFERRED = EXT + "inferred"
BUDGET_UNDECLARED = EXT + "budget_undeclared"
OTHER_TOKENS = EXT + "other_tokens"
SERVICE_TIERS = EXT + "service_tiers"
MODEL_TOKENS = "dev.loopmath.model_tokens"

# run.ext: loops that ran and may be repair, as {deciding node: the node that it sent work back to}.
UNDECIDED_LOOPS = EXT + "undecided_loops"
# run.ext, beside the above: those loops and the inferred gates, since `gates=` switches inference off.
SUGGESTED_GATES = EXT + "suggested_gates"
# run.ext: the gates that let work go on after a refusal, with nothing to show if it passed or they gave up.
UNDECIDED_EXITS = EXT + "undecided_exits"
# signal.ext: what a router's verdict rests on, as a list such as ["label:revise", "flag:approved"].
EVIDENCE = EXT + "evidence"
