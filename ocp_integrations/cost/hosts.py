"""Works out which provider serves a request, from the many ways in which clients spell it."""

import re

LOCAL = frozenset("ollama llamacpp llamafile lmstudio vllm gpt4all".split())
# These clients reach every provider, and name it in front of the model.
_ROUTERS = ("litellm", "any-llm")
_PREFIXED = re.compile(r"([a-z][a-z_-]*)([/:])(.+)")
_DATE = re.compile(r"[-@]20\d\d-?\d\d-?\d\d$")
# The first match counts, because one name can hold a cloud and a maker: "azure_openai", "anthropic-bedrock".
_SPELLINGS = {
    "azure": r"azure|^az\.",
    "aws": r"bedrock",
    "google": r"vertex|google|gemini|^gcp\.",
    "ollama": r"ollama",
    "llamacpp": r"llama[-_.]?cpp",
    "lmstudio": r"lm[-_]?studio",
    "vllm": r"vllm",
    "anthropic": r"^claude$",
    "fireworks": r"^fireworks",
    "mistral": r"^mistral",
    "x-ai": r"^x_?ai$",
}
# The usual hosts, which need no wait for the price table, and some that it lacks.
_HOSTS = {
    "openai": r"(\w+\.)?api\.openai\.com",
    "anthropic": r"api\.anthropic\.com",
    "google": r"(generativelanguage|([\w-]+-)?aiplatform(\.\w+\.rep)?)\.googleapis\.com",
    "aws": r"(.+\.)?bedrock[\w-]*\.[\w.-]+\.(amazonaws\.com|api\.aws)",
    "azure": r".+\.(openai|cognitiveservices|services\.ai|models\.ai)\.azure\.com",
    "openrouter": r"(\w+\.)?openrouter\.ai",
    "cerebras": r"api\.cerebras\.ai",
    "cohere": r"api\.cohere\.(ai|com)",
    "deepgram": r"api(\.\w+)?\.deepgram\.com",
    "deepseek": r"api\.deepseek\.com",
    "fireworks": r"api\.fireworks\.ai",
    "groq": r"api\.groq\.com",
    "mistral": r"(api|codestral)\.mistral\.ai",
    "perplexity": r"api\.perplexity\.ai",
    "together": r"api\.together\.(ai|xyz)",
    "x-ai": r"([\w-]+\.)?api\.x\.ai",
}
_PRIVATE_HOST = re.compile(r"[^.]*|[\d.]+|.*\.(local|internal)")
_REGIONAL = re.compile(
    r"^(?P<openai>\w+)\.api\.openai\.com|/locations/(?!global/)(?P<vertex>[a-z\d-]{2,30})/publishers/"
)
_REGIONAL_PREMIUM = 1.1
# For each provider with a regional premium, the models that are exempt because they predate it.
_NO_REGIONAL_PREMIUM = {
    "anthropic": r"claude-[123]",
    "azure": r"(?!claude)",
    "google": r"claude-([34]|(opus|sonnet)-4(-[01])?$)|(?!claude|gemini-(3\.[5-9]|[4-9]))",
    "openai": r"(?!gpt-(5\.[4-9]|[6-9]|realtime-2\.[1-9]))",
}


def host_id(spelling: str) -> str:
    spelling = spelling.lower()
    return next((host for host, pattern in _SPELLINGS.items() if re.search(pattern, spelling)), spelling)


def split_prefix(name: str) -> tuple[str | None, str]:
    """Split a possible host off a model's name: `groq/llama3` gives `("groq", "llama3")`."""
    match = _PREFIXED.fullmatch(name)
    return (host_id(match[1]), match[3]) if match else (None, name)


def route(provider: str | None, name: str) -> tuple[str | None, str]:
    """The host, and the model's name there. A prefix that may be part of the name stays on it."""
    prefix, rest = split_prefix(name)
    if prefix in LOCAL:
        return prefix, rest
    if provider in _ROUTERS:
        return (prefix, rest) if name[: -len(rest)].endswith("/") else (None, name)
    return provider and host_id(provider), name


def undated(name: str) -> str:
    return _DATE.sub("", name)


def provider_at(host: str, path: str) -> str | None:
    """The provider that answers at an address. None for a gateway, a proxy or one's own server."""
    for provider, pattern in _HOSTS.items():
        if re.fullmatch(pattern, host):
            return provider
    if _PRIVATE_HOST.fullmatch(host):
        return None
    from ocp_integrations.cost import table

    return table.provider_at(f"https://{host}{path}")


def region_at(host: str, path: str) -> str | None:
    """The region that an OpenAI or Vertex AI address is pinned to, such as `eu` for eu.api.openai.com."""
    match = _REGIONAL.search(host + path)
    return match and (match["openai"] or match["vertex"])


def regional_factor(provider: str, model_id: str) -> float:
    """The multiplier on token prices for a regional endpoint. The price table has this only for Bedrock."""
    exempt = _NO_REGIONAL_PREMIUM.get(provider)
    return 1.0 if exempt is None or re.match(exempt, model_id) else _REGIONAL_PREMIUM
