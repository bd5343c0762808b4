"""Rerankers, parsers and hosted agents with paths of their own. None may leave a total at $0 and complete."""

import pytest

from tests.costs.replies import exchange_at, priced, reply

AGENTS = "bedrock-agent-runtime.us-east-1.amazonaws.com"
RANKER = "discoveryengine.googleapis.com/v1/projects/p/locations/global/rankingConfigs/default:rank"


@pytest.mark.parametrize(
    ("address", "asked", "gap"),
    [
        (f"{AGENTS}/agents/session-1", {"foundationModel": "amazon.nova-pro-v1:0"}, "remote_agent"),
        (f"{AGENTS}/agenticRetrieveStream", {}, "remote_agent"),
        (f"{AGENTS}/flows/f1/aliases/a1/executions", {"inputs": []}, "remote_agent"),
        ("bedrock-agentcore.us-east-1.amazonaws.com/harnesses/invoke", {}, "remote_agent"),
        (RANKER, {}, "unknown_format"),
        ("ai.api.nvidia.com/v1/retrieval/nvidia/reranking", {"model": "rerank-qa"}, None),
    ],
)
def test_a_reply_that_shows_no_bill_is_unmetered(address, asked, gap):
    found = reply(address, {}, **asked)

    assert (found.is_metered, found.gap) == (False, gap)


def test_pinecones_embeddings_are_counted():
    found = reply("api.pinecone.io/embed", {"usage": {"total_tokens": 40}}, model="llama-text-embed-v2")

    assert found.tokens.input == 40


def test_coheres_parser_is_billed_by_the_page():
    parsed, prices = {"meta": {"billed_units": {"pages": 3}}}, {"fees": {"input_document_pages": 0.5}}

    assert priced("api.cohere.com/v2/parse", parsed, model="parse", prices=prices).usd == 1.5
    assert priced("api.cohere.com/v2/parse", parsed, model="parse").usd is None


@pytest.mark.parametrize("path", ["agents/7", "embed", "reranking", "v2/parse"])
def test_the_hosts_own_service_at_such_a_path_is_no_request(path):
    assert exchange_at(f"example.com/{path}", {"text": "hello"}) is None
