"""Which HTTP requests are model requests, who serves them, and what they ask for."""

import gzip

import pytest

from ocp_integrations.cost.wire.endpoints import endpoint_of
from tests.costs.replies import BEDROCK, CHAT, GEMINI, MESSAGES, RESPONSES, exchange_at

VERTEX = "us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/publishers"
PROFILE = "arn:aws:bedrock:us-east-1:1:application-inference-profile/a1"


def endpoint(address, method="POST"):
    host, _, path = address.partition("/")
    return endpoint_of(method, host, f"/{path}")


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        (CHAT, ("chat", "openai", None)),
        (RESPONSES + "/compact", ("responses", "openai", None)),
        ("api.openai.com/v1/decisions", ("responses", "openai-decisions", None)),
        ("api.openai.com/v1/videos", ("opaque", "openai", None)),
        ("api.groq.com/openai/v1/chat/completions", ("groq", "groq", None)),
        ("api.deepseek.com/anthropic/v1/messages", ("messages", "deepseek", None)),
        ("api.voyageai.com/v1/rerank", ("cohere", "voyageai", None)),
        ("router.huggingface.co/groq/v1/chat/completions", ("chat", "huggingface_groq", None)),
        ("gateway.example.com/llm/chat/completions", ("chat", None, None)),
        ("api.openai.com.example.com/v1/chat/completions", ("chat", None, None)),
        ("localhost/v1/embeddings", ("embeddings", None, None)),
        ("localhost/api/embeddings/", ("embeddings", None, None)),
        ("api.openai.com/v1/threads/thread_1/runs", ("opaque", "openai", None)),
        ("api.mistral.ai/v1/conversations/c1", ("opaque", "mistral", None)),
        ("api.elevenlabs.io/v1/text-to-speech/voice", ("opaque", "elevenlabs", None)),
        ("bedrock-agent-runtime.us-east-1.amazonaws.com/retrieveAndGenerate", ("opaque", "aws", None)),
        ("generativelanguage.googleapis.com/v1beta/cachedContents", ("opaque", "google", None)),
        (VERTEX + "/google/models/veo-3:predictLongRunning", ("opaque", "google", "veo-3")),
        (VERTEX + "/meta/models/llama-4:rawPredict", ("opaque", "google", "llama-4")),
        (VERTEX.replace("publishers", "batchPredictionJobs"), ("opaque", "google", None)),
        ("localhost/api/chat", ("ollama", "ollama", None)),
        ("ours.openai.azure.com/openai/v1/responses", ("responses", "azure", None)),
        ("apim.example.com/openai/deployments/desk/chat/completions", ("chat", "azure", "desk")),
        ("api.cohere.com/v2/embed", ("cohere", "cohere", None)),
        (GEMINI.format("gemini-2.5-pro"), ("gemini", "google", "gemini-2.5-pro")),
        ("generativelanguage.googleapis.com/v1beta/interactions", ("interactions", "google", None)),
        (VERTEX + "/google/models/text-embedding-005:predict", ("gemini", "google", "text-embedding-005")),
        (VERTEX + "/anthropic/models/claude-x%401:streamRawPredict", ("messages", "google", "claude-x@1")),
        (
            BEDROCK.format("amazon.nova-pro-v1%3A0/converse-stream"),
            ("converse", "aws", "amazon.nova-pro-v1:0"),
        ),
        (BEDROCK.format(PROFILE.replace("/", "%2F") + "/invoke"), ("invoke", "aws", PROFILE)),
    ],
)
def test_a_model_request(address, expected):
    found = endpoint(address)

    assert (found.format, found.provider, found.model) == expected


@pytest.mark.parametrize(
    "address",
    [
        MESSAGES + "/count_tokens",
        MESSAGES + "/batches/msgbatch_1/cancel",
        RESPONSES + "/input_tokens",
        CHAT + "/chatcmpl-1",
        "api.openai.com/v1/moderations",
        "api.openai.com/v1/threads/thread_1/messages",
        "generativelanguage.googleapis.com/v1beta/models/gemini-2.5-pro:countTokens",
        VERTEX + "/anthropic/models/count-tokens:rawPredict",
        BEDROCK.format("amazon.nova-pro-v1%3A0/count-tokens"),
        "localhost/api/show",
        "api.smith.langchain.com/runs",
        "localhost/threads/1/runs/2/cancel",
        "slack.com/api/chat.postMessage",
    ],
)
def test_free_calls_and_other_traffic_are_no_requests(address):
    assert endpoint(address) is None


def test_a_prediction_service_of_the_hosts_own_is_no_job():
    assert exchange_at("example.com/v1/predictions", {"input": [0.5, 2]}) is None


def test_only_a_poll_is_read_among_other_methods():
    assert endpoint(RESPONSES + "/resp_1", "GET").is_poll
    assert endpoint(RESPONSES + "/resp_1/cancel").is_poll
    assert endpoint(RESPONSES + "/resp_1/input_items", "GET") is None
    assert endpoint(RESPONSES + "/resp_1", "DELETE") is None
    assert endpoint(CHAT, "GET") is None


@pytest.mark.parametrize("path", ["api/chat", "v1/messages", "surveys/7/responses", "v1/generate"])
def test_a_path_that_any_service_could_have_needs_a_model(path):
    assert exchange_at(f"example.com/{path}", {"text": "hello"}) is None
    assert exchange_at(f"example.com/{path}", b"to=1&text=hello") is None
    assert exchange_at(f"example.com/{path}", {"model": "ours"}).requested.model == "ours"


@pytest.mark.parametrize(
    ("address", "asked"),
    [
        ("example.com/v1/messages", gzip.compress(b"{}")),
        ("example.com/v1/images/generations", {"prompt": "A sun"}),
        ("api.replicate.com/v1/models/meta/llama/predictions", {"input": {}}),
        ("api.replicate.com/v1/predictions", {"version": "5c7d", "input": {}}),
        ("dashscope.aliyuncs.com/api/v1/services/aigc/text-generation/generation", {"model": "qwen-max"}),
    ],
)
def test_a_request_that_is_known_by_other_signs(address, asked):
    assert exchange_at(address, asked) is not None


@pytest.mark.parametrize(
    ("address", "asked"),
    [
        (CHAT, {"reasoning_effort": "low"}),
        (RESPONSES, {"reasoning": {"effort": "low"}}),
        (MESSAGES, {"output_config": {"effort": "low"}}),
        (GEMINI.format("gemini-3"), {"generationConfig": {"thinkingConfig": {"thinkingLevel": "LOW"}}}),
        (GEMINI.format("gemini-3"), {"generationConfig": {"thinkingConfig": {"thinking_level": "LOW"}}}),
    ],
)
def test_the_effort_that_is_asked_for(address, asked):
    assert exchange_at(address, asked).requested.effort == "low"


def test_the_model_in_a_multipart_form():
    form = b'--b\r\nContent-Disposition: form-data; name="model"\r\n\r\nwhisper-1\r\n--b\r\n\xff\xfe'

    assert exchange_at("localhost/v1/audio/transcriptions", form).requested.model == "whisper-1"


@pytest.mark.parametrize("path", ["runs/stream", "runs/wait", "threads/t1/runs", "threads/t1/runs/stream"])
def test_a_remote_graphs_run_is_spend_that_its_reply_does_not_show(path):
    exchange = exchange_at(f"graphs.example.com/{path}", {"assistant_id": "research"})

    assert not exchange.whole(b"{}", {}.get).is_metered
    assert exchange_at(f"tracing.example.com/{path}", {"model": "ours", "run_type": "llm"}) is None
