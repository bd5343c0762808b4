"""Copies trace ids, and the metadata that `labels_from` names, from other tools into a run."""

import sys
from collections.abc import Mapping
from typing import Any, Literal

from ocp_integrations._guard import guarded
from ocp_integrations.document.text import fit
from ocp_integrations.mapping.facts import Traced
from ocp_integrations.recording.live import LiveRun, Rank
from ocp_integrations.recording.options import LabelValue, checked_labels

TraceTool = Literal["otel", "langchain", "openai_agents"]


def link_trace(run: LiveRun, tool: TraceTool, trace_id: str) -> None:
    """Keep the id under which `tool` knows this run's work."""
    run.tell(Traced(run.now(), tool, fit(trace_id)))


@guarded
def link_active_trace(run: LiveRun) -> None:
    """Keep the id of the OpenTelemetry trace that the caller is in, if there is one."""
    if current_span := getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None):
        span = current_span().get_span_context()
        if span.is_valid:
            link_trace(run, "otel", f"{span.trace_id:032x}")


def copy_labels(run: LiveRun, metadata: Mapping[str, Any] | None) -> None:
    """Make labels of the keys that `labels_from` names. Only strings, numbers and UUIDs are taken."""
    keys = run.draft.options.get("labels_from")
    if keys and metadata:
        found = {key: metadata[key] for key in keys if isinstance(metadata.get(key), LabelValue)}
        if found:
            # They win over the process's labels, and give way to those of a set-up or a block.
            run.describe(Rank.NESTED_CALL, {"labels": checked_labels(found)})
