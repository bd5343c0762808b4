"""The public module for shim authors. Shims and the meter import the core through it alone.

- **Declare a workflow:** `Workflow`, `Piece`, `Model`, `Guardrail`, `Router`, `distinct_names`.
- **Report what happens:** `RunRecorder` gives a `Call`, and that a `Step` and a `Request`. `outcome_of`
  turns an exception into an ending.
- **Record with no set-up,** under `install()` or in a block: `fallback_recorder`, `stray_run`.
- **Say and ask where the caller is:** `add_locator`, `current_place`, `payer`; `position` for threads, and
  `children` for child processes.
- **Enforce limits:** `limit_reached` before a model call, `stopped_by` after it, and `Halt` to unwind.
- **Show what a router decided on:** `Decider`, `Seen`, `may_repeat`, `telling_keys`.
- **Read usage** into a `Reply`: `exchange_for` from HTTP, and `*_reply` or `*_tokens` from a hook's record.
- **Link to other tools:** `link_trace`, `link_active_trace`, `copy_labels`, and `new_signal` for evaluators.
- **Keep the host safe:** `guarded` on every hook, `warn_once`, `run_blocking`, and for process-wide state
  `Listeners`, `Leftovers` and `after_fork`.
"""

from ocp_integrations._flush import flush
from ocp_integrations._guard import guarded, ignoring, raise_if_hosts
from ocp_integrations._trouble import logger, warn_once
from ocp_integrations.cost.cache_lifetimes import with_lifetimes
from ocp_integrations.cost.fields import field, word
from ocp_integrations.cost.gaps import Gap
from ocp_integrations.cost.hosts import provider_at, region_at
from ocp_integrations.cost.repeats import combined
from ocp_integrations.cost.responses import reply_of_error
from ocp_integrations.cost.tokens import (
    CUT_SHORT,
    REFUSED,
    REPLAYED,
    UNMETERED,
    Reply,
    Requested,
    Tokens,
    checked_tokens,
)
from ocp_integrations.cost.wire.anthropic import messages_reply
from ocp_integrations.cost.wire.bedrock import bedrock_tier, bedrock_tokens
from ocp_integrations.cost.wire.cohere import billed_reply
from ocp_integrations.cost.wire.endpoints import Endpoint, endpoint_of, has_field
from ocp_integrations.cost.wire.exchange import Exchange
from ocp_integrations.cost.wire.formats import exchange_for
from ocp_integrations.cost.wire.gemini import grounding_fees
from ocp_integrations.cost.wire.media import realtime_reply
from ocp_integrations.cost.wire.openai import chat_reply, responses_reply
from ocp_integrations.cost.wire.openai_usage import (
    audio_tokens,
    gateways_usd,
    openai_tokens,
    reported_usd,
    with_hidden_reasoning,
)
from ocp_integrations.document.text import digest
from ocp_integrations.document.vocabulary import Ending, Json
from ocp_integrations.mapping.declared import Guardrail, Model, Piece, Route, Router, Workflow
from ocp_integrations.mapping.facts import Signalled
from ocp_integrations.mapping.names import distinct_names
from ocp_integrations.mapping.router_gates import may_repeat
from ocp_integrations.mapping.verdicts import verdict_value
from ocp_integrations.recording.blocking import blocking_is_forbidden, run_blocking
from ocp_integrations.recording.bookkeeping import Leftovers, Listeners, after_fork
from ocp_integrations.recording.children import children
from ocp_integrations.recording.context import (
    Place,
    PlainPlace,
    Position,
    add_locator,
    current_place,
    innermost,
    payer,
    position,
    whereabouts,
)
from ocp_integrations.recording.deciders import Decider, fields_of, item, label_of
from ocp_integrations.recording.endings import Halt, LimitExceeded, Outcome, ending_of, outcome_of
from ocp_integrations.recording.findings import Seen, telling_keys
from ocp_integrations.recording.installation import fallback_recorder, stray_run, watches_clients
from ocp_integrations.recording.limits import has_limit, limit_reached, limits_are_used, stopped_by
from ocp_integrations.recording.links import copy_labels, link_active_trace, link_trace
from ocp_integrations.recording.live import LiveRun
from ocp_integrations.recording.options import Options
from ocp_integrations.recording.process import before_flush
from ocp_integrations.recording.recorder import RunRecorder
from ocp_integrations.recording.requests import Request
from ocp_integrations.recording.run import NO_RUN, Run, run_of
from ocp_integrations.recording.signals import check_against_rule, new_signal
from ocp_integrations.recording.steps import Call, Step
from ocp_integrations.storage.names import derived_run_id

__all__ = [
    "CUT_SHORT",
    "NO_RUN",
    "REFUSED",
    "REPLAYED",
    "UNMETERED",
    "Call",
    "Decider",
    "Ending",
    "Endpoint",
    "Exchange",
    "Gap",
    "Guardrail",
    "Halt",
    "Json",
    "Leftovers",
    "LimitExceeded",
    "Listeners",
    "LiveRun",
    "Model",
    "Options",
    "Outcome",
    "Piece",
    "Place",
    "PlainPlace",
    "Position",
    "Reply",
    "Request",
    "Requested",
    "Route",
    "Router",
    "Run",
    "RunRecorder",
    "Seen",
    "Signalled",
    "Step",
    "Tokens",
    "Workflow",
    "add_locator",
    "after_fork",
    "audio_tokens",
    "bedrock_tier",
    "bedrock_tokens",
    "before_flush",
    "billed_reply",
    "blocking_is_forbidden",
    "chat_reply",
    "check_against_rule",
    "checked_tokens",
    "children",
    "combined",
    "copy_labels",
    "current_place",
    "derived_run_id",
    "digest",
    "distinct_names",
    "ending_of",
    "endpoint_of",
    "exchange_for",
    "fallback_recorder",
    "field",
    "fields_of",
    "flush",
    "gateways_usd",
    "grounding_fees",
    "guarded",
    "has_field",
    "has_limit",
    "ignoring",
    "innermost",
    "item",
    "label_of",
    "limit_reached",
    "limits_are_used",
    "link_active_trace",
    "link_trace",
    "logger",
    "may_repeat",
    "messages_reply",
    "new_signal",
    "openai_tokens",
    "outcome_of",
    "payer",
    "position",
    "provider_at",
    "raise_if_hosts",
    "realtime_reply",
    "region_at",
    "reply_of_error",
    "reported_usd",
    "responses_reply",
    "run_blocking",
    "run_of",
    "stopped_by",
    "stray_run",
    "telling_keys",
    "verdict_value",
    "warn_once",
    "watches_clients",
    "whereabouts",
    "with_hidden_reasoning",
    "with_lifetimes",
    "word",
]
