"""Our readers agree with genai-prices' extractors, which read the formats that we have no reader for."""

import pytest
from genai_prices.data import providers

from ocp_integrations.cost.rates import MEDIA
from ocp_integrations.cost.wire.endpoints import endpoint_of
from tests.costs.replies import BEDROCK, CHAT, GEMINI, MESSAGES, RESPONSES, priced, reply, streams

COUNTS = {
    "input_tokens": 9000,
    "output_tokens": 700,
    "cache_read_tokens": 500,
    "cache_write_tokens": 300,
    "cache_write_5m_tokens": 200,
    "cache_write_1h_tokens": 100,
}
# The address at which our reader of each format is asked, by a field that only that format has.
FORMATS = {
    "cache_creation_input_tokens": MESSAGES,
    "completion_tokens": CHAT,
    "inputTokens": BEDROCK.format("amazon.nova-pro-v1:0/converse"),
    "promptTokenCount": GEMINI.format("gemini-2.5-pro"),
    "total_input_tokens": "generativelanguage.googleapis.com/v1beta/interactions",
    "cache_read_input_tokens": MESSAGES,
    "prompt_tokens": "api.openai.com/v1/embeddings",
    "pages_processed": "api.mistral.ai/v1/ocr",
    "input_tokens": RESPONSES,
}
OWN_ADDRESS = {
    ("cohere", "default"): "api.cohere.com/v2/chat",
    ("cohere", "embeddings"): "api.cohere.com/v2/embed",
    ("openai", "images"): "api.openai.com/v1/images/generations",
}
NOT_COMPARED = {
    ("cohere", "tokens"),  # what was processed, not what is billed
    ("cursor", "usage-event"),  # a report, not a reply
    ("cloudflare", "default"),  # theirs is in use
    ("cloudflare", "decisions"),
    ("x-ai", "default"),
    ("openrouter", "default"),  # two formats in one
}
EXTRACTORS = {
    (provider.id, each.api_flavor): each
    for provider in providers
    for each in provider.extractors or ()
    if (provider.id, each.api_flavor) not in NOT_COMPARED and each.api_flavor not in ("realtime", "live")
}


def steps(path):
    return [path] if isinstance(path, str) else list(path)


def body_for(extractor):
    """A reply with a count in every field that the extractor reads."""
    body = {}
    for mapping in extractor.mappings:
        *outer, last = steps(extractor.root) + steps(mapping.path)
        holder = body
        for step, following in zip(outer, [*outer[1:], last], strict=True):
            if isinstance(step, str):
                holder = holder.setdefault(step, {} if isinstance(following, str) else [])
            else:
                entry = next((each for each in holder if each[step.field] == step.match.equals), None)
                holder += [] if entry else [{step.field: step.match.equals}]
                holder = entry or holder[-1]
        # A field can go to several counts, and the smallest is its own.
        holder[last] = min(holder.get(last, 9000), COUNTS.get(mapping.dest, 20))
    return body


@pytest.mark.parametrize("name", EXTRACTORS, ids="/".join)
def test_our_reader_finds_what_their_extractor_does(name):
    extractor = EXTRACTORS[name]
    body, fields = body_for(extractor), {steps(each.path)[0] for each in extractor.mappings}
    address = OWN_ADDRESS.get(name) or next(FORMATS[each] for each in FORMATS if each in fields)
    theirs = extractor.extract(body)[1]
    expected = {each.dest: getattr(theirs, each.dest) for each in extractor.mappings}
    if name == ("x-ai", "chat"):  # its total shows that reasoning is outside the completion
        body["usage"]["total_tokens"] = theirs.input_tokens + theirs.output_tokens
    asked = {"document_annotation_format": {}} if name[1] == "ocr_annotated" else {}

    found = reply(address, body, model="any", **asked)

    ours = dict(found.units)
    if tokens := found.tokens:
        ours |= dict(tokens.other) | {
            "input_tokens": tokens.all_input,
            "output_tokens": tokens.output + ours.get("citation_tokens", 0),
            "cache_read_tokens": tokens.cache_read,
            "cache_write_tokens": tokens.cache_write,
            "cache_write_5m_tokens": tokens.cache_write_5m,
            "cache_write_1h_tokens": tokens.cache_write_1h,
            "output_reasoning_tokens": tokens.reasoning,
        }
    billed = [each for each in expected if is_billed_apart(each, expected)]
    assert {each: ours.get(each) for each in billed} == {each: expected[each] for each in billed}


def is_billed_apart(name, expected):
    """Text, tool results and plain pages are what is left of a count once its other shares are taken."""
    is_rest = name == "input_document_pages" and "input_annotated_document_pages" in expected
    is_medium = any(medium in name for medium in MEDIA) and "tool" not in name
    return not is_rest and (is_medium or not any(each in name for each in ("text", "tool", "citation")))


def test_a_format_that_only_they_read():
    address = "api.cloudflare.com/client/v4/accounts/1/ai/run/@cf/meta/llama-3.2-3b-instruct"
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}

    quote = priced(address, {"result": {"response": "Teal", "usage": usage}}, prompt="A colour?")

    assert (quote.provider, quote.items["input_tokens"][0]) == ("cloudflare", 1000)
    assert quote.usd > 0


@pytest.mark.parametrize(
    "address",
    ["api.minimax.io/v1/text/chatcompletion_v2", "ours.cloud.databricks.com/serving-endpoints/m/invocations"],
)
def test_a_listed_providers_own_path_is_read_or_marked(address):
    body = {"usage": {"prompt_tokens": 1000, "completion_tokens": 100}}

    whole, streamed = reply(address, body, model="m"), reply(address, events=[{}, body, b"[DONE]"], model="m")

    assert (streams(whole.tokens), whole.partial, streamed) == ((1000, 0, 0, 100), False, whole)
    assert reply(address, events=[body], model="m").partial
    assert reply(address, {"audio": "00ff"}, model="m").gap == "unknown_format"


@pytest.mark.parametrize(
    "address",
    ["api.moonshot.ai/v1/tokenizers/estimate-token-count", "storage.googleapis.com/b", "example.com/cars"],
)
def test_naming_a_model_elsewhere_is_no_request(address):
    host, _, path = address.partition("/")

    assert endpoint_of("POST", host, f"/{path}", b'{"model": "m"}') is None


def test_annotated_pages_have_the_tables_price():
    pages = {"model": "mistral-ocr-2512", "usage_info": {"pages_processed": 1000}}

    quote = priced("api.mistral.ai/v1/ocr", pages, model="mistral-ocr-2512", bbox_annotation_format={})

    assert quote.usd == pytest.approx(3)


def test_geminis_enums_as_numbers():
    usage = {
        "promptTokenCount": 9,
        "promptTokensDetails": [{"modality": 4, "tokenCount": 7}],
        "trafficType": 4,
    }

    found = reply(GEMINI.format("gemini-2.5-pro"), {"usageMetadata": usage})

    assert (found.tokens.other, found.service_tier) == ((("input_audio_tokens", 7),), "flex")
