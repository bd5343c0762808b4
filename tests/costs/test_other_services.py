"""Rerankers, parsers and hosted agents with paths of their own. None may leave a total at $0 and complete."""

import pytest

from tests.costs.replies import encoded, exchange_at, priced, reply

AGENTS = "bedrock-agent-runtime.us-east-1.amazonaws.com"
RANKER = "discoveryengine.googleapis.com/v1/projects/p/locations/global/rankingConfigs/default:rank"


@pytest.mark.parametrize(
    ("address", "asked", "gap"),
    [
        (f"{AGENTS}/agents/session-1", {"foundationModel": "amazon.nova-pro-v1:0"}, "remote_agent"),
        (f"{AGENTS}/agenticRetrieveStream", {}, "remote_agent"),
        (f"{AGENTS}/flows/f1/aliases/a1/executions", {"inputs": []}, "remote_agent"),
        ("bedrock-agentcore.us-east-1.amazonaws.com/harnesses/invoke", {}, "remote_agent"),
        (f"{AGENTS}/generateQuery", {"queryGenerationInput": {}}, "remote_agent"),
        ("gateway/rerank", {"rerankingConfiguration": {"modelArn": "arn"}}, None),
        ("gateway/v1/responses", {"agent_reference": {"name": "desk"}}, None),
        ("gateway/v1/chat/classifications", {"model": "ft:classifier:1"}, "unknown_format"),
        ("gateway/v1beta/fileSearchStores/s1:importFile", {}, "job"),
        ("api.elevenlabs.io/v1/sound-generation", {"text": "rain"}, "unknown_format"),
        ("api.elevenlabs.io/v1/text-to-dialogue/stream", {}, "unknown_format"),
        ("api.elevenlabs.io/v1/music", {"prompt": "a waltz"}, "unknown_format"),
        ("api.deepgram.com/v1/listen", {"url": "a.wav"}, "job"),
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


HEARD = {"duration": 30.5, "model_info": {"an id": {"arch": "nova-3"}}}


@pytest.mark.parametrize(
    ("address", "asked", "answer", "unit", "count"),
    [
        ("gateway/knowledgebases/KB1/retrieve", {"retrievalQuery": {}}, {}, "retrievals", 1),
        ("gateway/v1/projects/p/locations/global:retrieveContexts", {}, {}, "retrievals", 1),
        (
            "api.cohere.com/v1/classify",
            {},
            {"meta": {"billed_units": {"classifications": 2}}},
            "classifications",
            2,
        ),
        ("gateway/v1/listen", {"url": "a.wav"}, {"metadata": HEARD}, "audio_seconds", 30.5),
        (
            "gateway/v1/listen",
            {"url": "a.wav"},
            {"metadata": HEARD, "results": {"channels": [{}, {}]}},
            "audio_seconds",
            61,
        ),
        ("gateway/v1/speak", {"text": "hello"}, {}, "input_characters", 5),
    ],
)
def test_a_unit_that_the_table_lacks_takes_a_fee(address, asked, answer, unit, count):
    assert priced(address, answer, **asked).usd is None
    assert priced(address, answer, prices={"fees": {unit: 2}}, **asked).usd == 2 * count


def test_an_upload_to_deepgram_is_told_from_the_hosts_own_by_the_reply():
    exchange = exchange_at("gateway/v1/listen", b"RIFF")

    assert exchange.whole(encoded({"metadata": HEARD}), {}.get).model == "nova-3"
    assert exchange.whole(b"{}", {}.get).kind == "replayed"


def test_mistrals_ocr_on_azure():
    found = reply("gateway/providers/mistral/azure/ocr", {"usage_info": {"pages_processed": 3}}, model="ocr")

    assert found.units == (("input_document_pages", 3),)


def test_coheres_text_beside_images():
    billed = {"meta": {"billed_units": {"text_tokens": 200, "image_tokens": 20}}}

    assert reply("api.cohere.com/v2/embed", billed, model="embed-v4.0").tokens.input == 220


@pytest.mark.parametrize(
    "path",
    "agents/7 embed reranking v2/parse v1/listen v1/classify v1/music knowledgebases/7/retrieve".split(),
)
def test_the_hosts_own_service_at_such_a_path_is_no_request(path):
    assert exchange_at(f"example.com/{path}", {"text": "hello"}) is None
