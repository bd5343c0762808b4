import os
import subprocess
import sys
from collections import Counter

import pytest
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.types import Command, interrupt
from openai import OpenAI
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from pytest import approx

import ocp_integrations as ocp
from ocp_integrations.cost.prices import Prices
from tests.metrics.graphs import CENT, asking, review_loop, two_approvals
from tests.support.script import MARKER, Say


class Metrics:
    """What one process would export."""

    def __init__(self):
        self._reader = InMemoryMetricReader()
        self.provider = MeterProvider([self._reader], shutdown_on_exit=False)

    def points(self, name):
        data = self._reader.get_metrics_data()
        assert data is None or MARKER not in data.to_json()
        scopes = data.resource_metrics[0].scope_metrics if data else ()
        metrics = [metric for scope in scopes for metric in scope.metrics if metric.name == name]
        return [point for metric in metrics for point in metric.data.data_points]

    def total(self, name):
        return sum(point.value for point in self.points(name))

    def by(self, name, *keys):
        sums = Counter()
        for point in self.points(name):
            sums[" ".join(point.attributes.get(key, "-") for key in keys)] += point.value
        return dict(sums)


@pytest.fixture
def metrics(provider):
    provider.answer = lambda asked: CENT
    return Metrics()


def test_spend_is_counted_as_each_request_ends(metrics):
    with ocp.run(metrics=metrics.provider):
        asking({})
        assert metrics.total("ocp.cost") == approx(0.01)
        OpenAI().responses.create(model="gpt-4.1", input=MARKER)
        assert metrics.by("ocp.cost", "provider", "model") == approx({"openai gpt-4.1": 0.02})
        assert metrics.total("ocp.runs") == 0

    assert metrics.by("ocp.tokens", "stream") == {"input": 6000, "cached_input": 8000, "output": 500}
    assert metrics.by("ocp.requests", "status") == {"priced": 2}


def test_a_call_that_is_also_reported_by_hand_counts_once(metrics):
    with ocp.run(metrics=metrics.provider) as run:
        run.usage(OpenAI().responses.create(model="gpt-4.1", input=MARKER))
        run.usage("search", usd=0.005)

    assert metrics.total("ocp.cost") == approx(0.015) == run.totals.usd


def test_so_does_one_that_is_reported_after_a_pause(metrics):
    responses = []
    graph = StateGraph(dict).add_sequence(
        [
            ("ask", lambda _: responses.append(OpenAI().responses.create(model="gpt-4.1", input=MARKER))),
            ("report", lambda _: interrupt("Go on?") and ocp.current_run().usage(responses[0])),
        ]
    )
    graph = graph.set_entry_point("ask").compile(ocp.OCPCheckpointer(metrics=metrics.provider))

    for given in ({}, Command(resume=True)):
        graph.invoke(given, {"configurable": {"thread_id": "1"}})

    assert metrics.by("ocp.cost", "node") == approx({"ask": 0.01})


def test_rework_runs_and_verdicts(metrics):
    with ocp.run(metrics=metrics.provider, acceptance="tests") as run:
        review_loop().invoke({})
        run.verdict("tests", True)
    run.label(rewritten="yes")

    assert metrics.by("ocp.cost", "workflow", "node") == approx({"essay write": 0.02, "essay review": 0.02})
    assert metrics.by("ocp.rework.cost", "workflow", "node") == approx({"essay write": 0.01})
    assert metrics.by("ocp.runs", "workflow", "ending", "acceptance") == {"essay finished accepted": 1}
    assert metrics.by("ocp.verdicts", "name", "value", "late")["tests pass false"] == 1


def test_each_dollar_counts_once_across_pauses_and_processes(metrics):
    saver, config = InMemorySaver(), {"configurable": {"thread_id": "1"}}
    workers = [metrics, Metrics(), Metrics()]
    for worker, given in zip(workers, [{}, Command(resume=1), Command(resume=1)], strict=True):
        two_approvals(ocp.OCPCheckpointer(saver, metrics=worker.provider)).invoke(given, config)

    assert [each.by("ocp.cost", "node") for each in workers] == [
        approx({node: 0.01}) for node in ("draft", "legal", "finance")
    ]
    assert [each.total("ocp.runs") for each in workers] == [0, 0, 1]


def test_a_late_verdict_is_counted_and_its_run_is_not_again(metrics, runs):
    review_loop().invoke({}, {"callbacks": [ocp.OCPCallbackHandler(metrics=metrics.provider)]})
    ocp.open_run(runs.one()["run"]["id"]).verdict("thumbs_up", False)

    assert metrics.by("ocp.verdicts", "workflow", "name", "value", "late")["essay thumbs_up fail true"] == 1
    assert (metrics.total("ocp.runs"), metrics.total("ocp.cost")) == (1, approx(0.04))
    assert metrics.total("ocp.rework.cost") == approx(0.01)


def test_unpriced_and_unmetered_requests_are_visible(metrics, provider):
    provider.script(CENT, Say(usage=False))
    with ocp.run(metrics=metrics.provider):
        asking({}, model="house-model")
        list(ChatOpenAI(model="gpt-4.1").stream(MARKER))

    assert metrics.by("ocp.requests", "model", "status") == {
        "house-model unpriced": 1,
        "gpt-4.1 unmetered": 1,
    }
    assert metrics.by("ocp.runs", "complete") == {"false": 1}
    assert metrics.points("ocp.cost") == []


def test_labels_come_only_when_named(metrics):
    with ocp.run(metrics=metrics.provider, metric_labels=["tenant"], labels={"tenant": "acme", "user": "u1"}):
        asking({})

    for name in ("ocp.cost", "ocp.runs"):
        assert list(metrics.by(name, "label.tenant", "label.user")) == ["acme -"]


def test_series_are_bounded_and_sums_stay_right():
    metrics = Metrics()
    for tenant in range(250):
        with ocp.run(metrics=metrics.provider, metric_labels="tenant", labels={"tenant": tenant}) as run:
            for fee in range(12):
                run.usage(f"fee-{fee}", usd=0.01)

    assert len(metrics.by("ocp.runs", "label.tenant")) == 201
    assert len(metrics.points("ocp.cost")) == 2001
    assert metrics.total("ocp.cost") == approx(30)


def test_the_environment_switches_on_the_global_provider_in_a_process_that_only_judges():
    with ocp.run() as run:
        run.usage("search", usd=0.01)
    program = f"""
import ocp_integrations as ocp
from opentelemetry import metrics
from tests.metrics.test_counters import Metrics
exported = Metrics()
metrics.set_meter_provider(exported.provider)
ocp.open_run({run.id!r}).verdict("thumbs_up", True)
print(exported.by("ocp.verdicts", "name"), exported.total("ocp.cost"))
"""
    result = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"OCP_METRICS": "1"}, capture_output=True, text=True
    )

    assert result.stdout == "{'thumbs_up': 1} 0\n", result.stderr


def test_totals_a_limit_and_metrics_share_one_pricing_of_each_request(metrics, monkeypatch):
    priced, quote = [], Prices.quote
    monkeypatch.setattr(Prices, "quote", lambda *request: priced.append(request) or quote(*request))
    with ocp.run(metrics=metrics.provider, max_usd=1) as run:
        for _ in range(3):
            OpenAI().chat.completions.create(model="gpt-4.1", messages=[{"role": "user", "content": "Hi"}])
        assert run.totals.known_usd == approx(metrics.total("ocp.cost")) == 0.03
        assert len(priced) == 3
