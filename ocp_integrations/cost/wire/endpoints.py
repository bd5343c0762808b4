"""Whether an HTTP request is a model request, in which format, and who serves it."""

import re
from functools import cache, lru_cache
from typing import Literal
from urllib.parse import unquote

from msgspec import Struct

from ocp_integrations.cost.gaps import Gap
from ocp_integrations.cost.hosts import provider_at, region_at
from ocp_integrations.cost.wire.bodies import Body

Format = Literal[
    "chat",
    "groq",  # Chat Completions with tools that the server runs
    "responses",
    "embeddings",
    "images",
    "speech",
    "transcription",
    "listen",  # Deepgram's transcription
    "retrieval",  # a search of a knowledge base, which embeds the query
    "ocr",
    "messages",
    "gemini",
    "interactions",
    "converse",
    "invoke",
    "cohere",
    "ollama",
    "extracted",  # a provider in genai-prices' table, whose extractors read it
    "opaque",  # billed, but the reply does not say for what
]


class Endpoint(Struct, frozen=True, gc=False):
    format: Format
    provider: str | None  # None on a host that we do not know
    model: str | None = None  # where the path names it
    is_poll: bool = False  # it asks after an earlier request, and spends nothing itself
    # False if any web service could have this path. The request must then also have the field that `sign`
    # names.
    is_certain: bool = True
    region: str | None = None
    gap: Gap | None = None  # why an opaque reply shows no usage
    sign: str = "model"


_GOOGLE_MODEL = r"/(?:models|tunedModels|endpoints)/(?P<model>[^/:]+):"
# The end of a path, its format, and the provider that the path gives away. The first match counts.
_POSTS: tuple[tuple[str, Format, str | None], ...] = (
    (r"/completions|/v1/sonar", "chat", None),
    (r"/responses(?:/compact)?", "responses", None),
    (r"/v1/decisions", "responses", "openai-decisions"),  # which has a price list of its own
    (r"/v1/systemone", "responses", None),
    (r"/v1/messages", "messages", None),
    (r"/api/(?:chat|generate|embed)", "ollama", "ollama"),
    (r"/(?:multimodal|contextualized)?embeddings|^/embed", "embeddings", None),  # the second is Pinecone's
    (r"/v2/rerank", "cohere", "cohere"),
    (r"/rerank(?:ing)?|/v1/classify", "cohere", None),
    (r"/images/(?:generations|edits|variations)", "images", None),
    (r"/audio/speech", "speech", None),
    (r"/audio/(?:transcriptions|translations)", "transcription", None),
    (r"/v1/listen", "listen", "deepgram"),
    (r"/v[12]/speak", "speech", "deepgram"),
    (r"/knowledgebases/[^/]+/retrieve", "retrieval", "aws"),
    (r"/locations/[^/]+:retrieveContexts", "retrieval", "google"),
    (r"/(?:v1|azure)/ocr", "ocr", None),
    (r"/v[12]/(?:chat|embed|generate)|/v2/parse|/v1/summarize", "cohere", "cohere"),
    (r"/v1(?:alpha|beta1?)?(?:/projects/[^/]+/locations/[^/]+)?/interactions", "interactions", "google"),
    (_GOOGLE_MODEL + r"(?:generateContent|streamGenerateContent)", "gemini", "google"),
    (_GOOGLE_MODEL + r"(?:embedContent|batchEmbedContents)", "gemini", "google"),
    (r"/models/(?P<model>[^/:]*embedding[^/:]*):predict", "gemini", "google"),
    (r"/anthropic/models/(?!count-tokens)(?P<model>[^/:]+):(?:raw|streamRaw)Predict", "messages", "google"),
    (r"/mistralai/models/(?P<model>[^/:]+):(?:raw|streamRaw)Predict", "chat", "google"),
    (r"/model/(?P<model>.+)/converse(?:-stream)?", "converse", "aws"),
    (r"/model/(?P<model>.+)/invoke(?:-with-response-stream)?", "invoke", "aws"),
    (r"/serving-endpoints/(?P<model>[^/]+)/invocations", "extracted", "databricks"),
    (r"/ai/run/(?P<model>@.+)", "extracted", "cloudflare"),
)
# Requests in these formats name no model in their body. Another field tells them from a web service's.
_SIGNS: dict[tuple[Format, str | None], str] = {
    ("listen", "deepgram"): "url",
    ("speech", "deepgram"): "text",
    ("retrieval", "aws"): "retrievalQuery",
}
_POLLS: tuple[tuple[str, Format, str | None], ...] = (
    (r"/responses/resp_[^/]+(?:/cancel)?", "responses", None),
    (r"/v1(?:alpha|beta1?)?(?:/projects/.+)?/interactions/[^/]+(?:/cancel)?", "interactions", "google"),
)
# Work whose reply does not show its bill: the end of a path, the reason, and a field that the request must
# have where other services could have that path too.
_OPAQUE: tuple[tuple[str, Gap, str | None], ...] = (
    (r"/v1/messages/batches", "batch", "custom_id"),  # Anthropic
    (r"/v2/batches|/embed-jobs", "batch", "model"),  # Cohere
    (r"/batches", "batch", "input_file_id"),  # OpenAI and those that copy it
    (r"/batches/[^/]+/requests", "batch", "batch_requests"),  # xAI
    (r"/v1/batch/jobs", "batch", "endpoint"),  # Mistral
    (_GOOGLE_MODEL + r"(?:batchGenerateContent|asyncBatchEmbedContent)", "batch", None),
    (r"/batchPredictionJobs|/batchInferenceJobs|/model-invocation-job", "batch", None),
    (r"/fine_tuning/jobs|/fine-tunes", "job", "model"),
    (r"/tuningJobs|/tunedModels|/model-customization-jobs|/async-invoke", "job", None),
    (r"/evals/[^/]+/runs", "job", "data_source"),
    (r"/evaluation-jobs", "job", "evaluationConfig"),
    (r"/videos(?:/generations|/edits|/extensions|/[^/]+/remix)?", "job", "prompt"),
    (_GOOGLE_MODEL + r"predictLongRunning", "job", None),
    (r"/fileSearchStores/[^/]+:(?:uploadToFileSearchStore|importFile)", "job", None),
    (r"/cachedContents", "cache_storage", "model"),
    # OpenAI's Assistants and LangGraph's server. A bare /runs is also where traces are sent.
    (r"/threads(?:/[^/]+)?/runs|/runs/stream|/runs/wait", "remote_agent", "assistant_id"),
    (r"/runs/[^/]+/submit_tool_outputs", "remote_agent", None),
    (r"/v1/conversations(?:/[^/]+(?:/restart)?)?", "remote_agent", "inputs"),  # Mistral
    (r"/agentAliases/.+/text|/retrieveAndGenerate(?:Stream)?", "remote_agent", None),
    (r"/agenticRetrieveStream|/harnesses/invoke", "remote_agent", None),
    (r"/generateQuery", "remote_agent", "queryGenerationInput"),
    (r"/optimize-prompt", "remote_agent", "targetModelId"),
    (r"^/agents/[^/]+", "remote_agent", "foundationModel"),  # Bedrock's inline agents
    (r"/flows/.+/aliases/[^/]+(?:/executions)?", "remote_agent", "inputs"),
    (r"/runtimes/.+/invocations|/reasoningEngines/[^/]+:(?:query|streamQuery)", "remote_agent", None),
    (r"/v1/sessions/sesn_[^/]+/events", "remote_agent", None),  # Anthropic
    (r"/v1/deployments/[^/]+/run", "remote_agent", "agent"),
    (r"/v1/sessions", "remote_agent", "initial_events"),
    (r"/v1/dreams", "job", "inputs"),
    (r"/v1/agents/(?:sessions/[^/]+/events|automations/[^/]+/invocations)", "remote_agent", None),  # OpenAI
    (r"/v1/agents/sessions", "remote_agent", "input"),
    (r"/realtime/calls(?:/[^/]+/accept)?", "unknown_format", None),  # OpenAI's voice, by WebRTC or telephone
    (r"/v1/live/sessions(?:/[^/]+/(?:accept|fork))?", "unknown_format", None),
    (r"/models/(?P<model>(?:imagen|lyria)[^/:]*):predict", "unknown_format", None),
    (r"/publishers/[^/]+/models/(?!count-tokens)(?P<model>[^/:]+):\w*[pP]redict", "unknown_format", None),
    (r"/rankingConfigs/[^/]+:rank", "unknown_format", None),  # Vertex AI's reranker
    (r"/v1/text-to-speech/.+", "unknown_format", "text"),  # ElevenLabs
    (r"/v1/speech-to-text", "unknown_format", "model_id"),
    (r"/v1/(?:sound-generation|forced-alignment|audio-isolation(?:/stream)?)", "unknown_format", None),
    (r"/v1/(?:text-to-dialogue.*|(?:speech-to-speech|voice-changer)/.+)", "unknown_format", None),
    (r"/v1/music(?:/detailed)?(?:/stream)?", "unknown_format", "prompt"),
    (r"/v1/dubbing", "job", "target_lang"),
    (r"/v1/(?:chat/)?classifications", "unknown_format", "model"),  # Mistral
    (r"/api/v1/services/(?:aigc|embeddings|rerank)/.+", "unknown_format", "model"),  # DashScope
    (r"/ml/v1/text/(?:chat|generation)(?:_stream)?", "unknown_format", "model_id"),  # watsonx
    (r"/v1/(?:models|deployments)/[^/]+/[^/]+/predictions", "job", "input"),  # Replicate
    (r"/v1/predictions", "job", "version"),
    (r"/hf-inference/models/.+", "unknown_format", None),
)
# On these providers' hosts, a path missing from the tables above is not a model request. Modal's paths are
# its users' own apps.
_ALL_PATHS_KNOWN = frozenset(
    {None, "anthropic", "aws", "azure", "cohere", "deepgram", "google", "mistral", "modal", "openai"}
)
_FREE = re.compile("token|moderation|secret|session").search
_TO_GROQ = re.compile("/openai/v1/|/groq/").search  # its own client's path, and a gateway's
_AZURE_DEPLOYMENT = r"/openai/deployments/([^/]+)/"
_DISTINCTIVE = re.compile(r"/(chat/completions|audio/trans\w+|images/\w+)$|:retrieveContexts$").search
# These two filters turn other traffic away cheaply, before any pattern above is tried.
_ENDINGS = tuple(
    """
    /completions /sonar /responses /compact /decisions /systemone /v1/messages /chat /generate /embed
    embeddings /rerank /generations /edits /variations /speech /transcriptions /translations /ocr /cancel
    /interactions Content Contents predict Predict LongRunning /converse -stream invoke /videos /remix /runs
    /runs/stream /runs/wait /text Generate GenerateStream -to-text /batches /requests jobs Jobs -job
    /fine-tunes /tunedModels /extensions _tool_outputs /invocations :query :streamQuery /calls /accept
    /events /run /sessions /dreams /fork _stream /generation /predictions /reranking :rank /v2/parse
    RetrieveStream /listen /speak /retrieve Contexts /classify /classifications /summarize /generateQuery
    /optimize-prompt SearchStore :importFile -generation -alignment /dubbing
    """.split()
)
_MIDDLES = re.compile(
    "/(?:agents/|aliases/|text-to-speech/|ai/run/|api/v1/services/|hf-inference/"
    "|v1/(?:conversations|text-to-dialogue|speech-to-speech/|voice-changer/|audio-isolation|music))"
).search


def endpoint_of(method: str, host: str, path: str, body: Body | None = None) -> Endpoint | None:
    """The model endpoint that a request goes to. None for other traffic, and free calls such as listings.

    Args:
        method: In capitals.
        host: Without a port.
        path: Without a query, percent-encoded or not.
        body: The request's. With it, a path that is not known here is found on a listed provider's host.
    """
    if method == "POST":
        path = path.rstrip("/")
        known = _posted(host, path) if path.endswith(_ENDINGS) or _MIDDLES(path) else None
        is_upload = isinstance(body, bytes) and not body.startswith(b"{")  # which is not worth searching
        return known or (_listed(host, path) if not is_upload and has_field(body, "model") else None)
    if method == "GET" and ("/responses/resp_" in path or "/interactions/" in path):
        return _polled(host, path)
    return None


def has_field(body: Body | None, name: str) -> bool:
    """Whether a request's JSON or form seems to have this field. It only searches, since parsing is slow."""
    if isinstance(body, bytes):
        return f'"{name}"'.encode() in body
    return body is not None and (f'"{name}"' if isinstance(body, str) else name) in body


@lru_cache(maxsize=256)
def _posted(host: str, path: str) -> Endpoint | None:
    path = unquote(path)
    if not _any_post().search(path):
        return _polled(host, path) if path.endswith("/cancel") else None
    for pattern, format, implied in _POSTS:
        if match := re.search(f"(?:{pattern})$", path):
            provider = provider_at(host, path)
            model = match.groupdict().get("model")
            if deployment := re.search(_AZURE_DEPLOYMENT, path):
                model, implied = deployment[1], "azure"
            is_certain = bool(provider or model or _DISTINCTIVE(path))
            if provider is None or (provider, implied) == ("openai", "openai-decisions"):
                provider = implied
            if format == "chat" and (provider == "groq" or (not provider and _TO_GROQ(path))):
                format = "groq"
            region, field = region_at(host, path), _SIGNS.get((format, implied), "model")
            return Endpoint(format, provider, model, False, is_certain, region, sign=field)
    for pattern, gap, sign in _OPAQUE:
        if match := re.search(f"(?:{pattern})$", path):
            model = match.groupdict().get("model")
            provider = provider_at(host, path)
            return Endpoint("opaque", provider, model, is_certain=not sign, gap=gap, sign=sign or "model")
    return None


@cache
def _any_post() -> re.Pattern[str]:
    """Both tables as one pattern, to quickly reject other services' paths that only end alike.

    Those often hold an id, so the cache of `_posted` does not help.
    """
    patterns = "|".join(row[0] for row in (*_POSTS, *_OPAQUE)).replace("?P<model>", "")
    return re.compile(f"(?=/)(?:{patterns})$")


@lru_cache(maxsize=256)
def _listed(host: str, path: str) -> Endpoint | None:
    provider = None if _FREE(path) else provider_at(host, path)
    return None if provider in _ALL_PATHS_KNOWN else Endpoint("extracted", provider, is_certain=False)


def _polled(host: str, path: str) -> Endpoint | None:
    for pattern, format, implied in _POLLS:
        if re.search(f"(?:{pattern})$", path):
            return Endpoint(
                format, provider_at(host, path) or implied, is_poll=True, region=region_at(host, path)
            )
    return None
