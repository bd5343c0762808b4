import pytest
from langchain_openai import ChatOpenAI

import ocp_integrations as ocp
from tests.costs import matrix
from tests.costs.matrix import PROMPT, requests_of
from tests.langgraph.costs.graphs import in_a_node
from tests.langgraph.costs.test_matrix import ROUTES
from tests.support.spending import caused_by, check_the_bill, each_way


def chat(streamed=False, parsed_as=None):
    model = ChatOpenAI(model="gpt-5", stream_usage=True)
    model = model.with_structured_output(parsed_as) if parsed_as else model
    return list(model.stream(PROMPT)) if streamed else model.invoke(PROMPT)


@each_way
def test_inside_a_node(way, provider, runs):
    in_a_node(lambda: way(provider, chat))

    check_the_bill(runs.one(), provider, at_least=1)


def test_a_model_outside_any_graph_is_in_one_run(provider, runs, warnings_logged):
    ChatOpenAI(model="gpt-5", callbacks=[ocp.OCPCallbackHandler()]).batch([PROMPT] * 3)

    assert ([requests_of(each) for each in runs.all()], warnings_logged) == ([(1, 0)] * 3, [])


@matrix.cells(ROUTES)
def test_a_request_that_the_meter_refuses_ends_the_call(route, streamed, cloud, runs, monkeypatch):
    """As when another thread takes the last request after the hook has let this one through."""
    from ocp_integrations.meter import metering

    refusals = []

    def refuse(run, on_wire):
        refusals.append(ocp.LimitExceeded("max_requests", 1, 1))
        return refusals[-1]

    monkeypatch.setattr(metering, "has_limit", lambda run: True)
    monkeypatch.setattr(metering, "limit_reached", refuse)
    api, client = ROUTES[route]

    with pytest.raises(Exception) as raised:
        in_a_node(lambda: client(api.model, cloud.url).invoke(PROMPT), "messages" if streamed else "values")

    assert caused_by(raised.value, ocp.LimitExceeded)
    assert (len(refusals), cloud.asked, requests_of(runs.one())) == (1, [], (0, 0))
