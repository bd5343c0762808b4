"""The check that every document of every test must pass."""

import json
from itertools import combinations

from loopmath.belief.design import parse_run
from loopmath.ocp.conformance import validate_doc

from ocp_integrations.document.models import Document
from ocp_integrations.document.vocabulary import UNMETERED_REQUESTS
from tests.support.script import MARKER

_FIELDS = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cache_read": "cached_input_tokens",
    "cache_write": "cache_creation_tokens",
}


def check_document(document):
    assert validate_doc(document) == []
    if "started_at" not in document["run"] and "-part-" in document["run"]["id"]:
        assert document["attempts"] == []  # a hint, which the reference reader passes over
        return
    assert "attempt outside the workflow" not in parse_run(document).dropped
    pieces = {piece["id"] for piece in document["run"]["configuration"]["workflow"]["pieces"]}
    for attempt in document["attempts"]:
        assert {"harness", "cause", "round"} <= attempt.keys()
        assert "cost" not in attempt or attempt["vertex"] in pieces
    starts = [attempt["started_at"] for attempt in document["attempts"]]
    assert starts == sorted(starts)
    signal_ids = [signal["id"] for signal in document["run"].get("signals", ())]
    assert len(signal_ids) == len(set(signal_ids))
    Document.model_validate(document)


def check_text_only_in_ext(value):
    if isinstance(value, dict):
        for key, child in value.items():
            if key != "ext":
                check_text_only_in_ext(child)
    elif isinstance(value, list):
        for child in value:
            check_text_only_in_ext(child)
    else:
        assert MARKER not in json.dumps(value)


def check_ledger(documents, ledger):
    """Each stream equals the bill, but for as many requests as the documents say are unmetered."""
    attempts = [attempt for document in documents for attempt in document["attempts"]]
    costs = [attempt["cost"] for attempt in attempts if "cost" in attempt]
    fields = dict(_FIELDS)
    if all("reasoning_tokens" in cost for cost in costs):
        fields["reasoning"] = "reasoning_tokens"
    recorded = {stream: sum(cost[field] for cost in costs) for stream, field in fields.items()}

    def total(bills):
        return {stream: sum(getattr(bill, stream) for bill in bills) for stream in fields}

    billed = total(ledger)
    missing = {stream: billed[stream] - recorded[stream] for stream in fields}
    unmetered = sum(attempt.get("ext", {}).get(UNMETERED_REQUESTS, 0) for attempt in attempts)
    subsets = (
        bills for size in range(min(unmetered, len(ledger)), -1, -1) for bills in combinations(ledger, size)
    )
    assert any(total(bills) == missing for bills in subsets), f"{recorded=} {billed=} {unmetered=}"
