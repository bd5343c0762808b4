"""Whatever a provider puts where counts belong, no reader raises and no tokens are impossible."""

import random
from types import SimpleNamespace

from msgspec.structs import astuple

from ocp_integrations.cost import crewai, langchain, openai_agents, usage
from ocp_integrations.cost.tokens import checked_tokens, is_count

_TOTALS = """
    prompt_tokens completion_tokens input_tokens output_tokens inputTokens outputTokens prompt_token_count
""".split()
_SHARES = """
    total_tokens cached_tokens cache_write_tokens reasoning_tokens audio_tokens cached_prompt_tokens cost
    cache_creation_tokens cache_read_input_tokens cache_creation_input_tokens ephemeral_5m_input_tokens
    ephemeral_1h_input_tokens cacheReadInputTokens cacheWriteInputTokens thoughts_token_count cache_read
    reasoning ttl
""".split()
_DETAILS = """
    prompt_tokens_details completion_tokens_details input_tokens_details output_tokens_details cache_creation
    cacheDetails iterations
""".split()
_VALUES = [None, 0, 7, 60, 101, -1, 10**30, 1.5, float("nan"), True, "7", "", [], {}]


def spoiled_record(rng):
    """A sound record in every provider's spelling, with a few values replaced."""

    def spoiled(names):
        return {name: rng.choice(_VALUES) for name in rng.sample(names, 4)}

    def anything():
        return rng.choice([spoiled(_SHARES), [spoiled(_SHARES)], rng.choice(_VALUES)])

    details = {name: anything() for name in rng.sample(_DETAILS, 3)}
    langchains = {"input_token_details": spoiled(_SHARES), "output_token_details": spoiled(_SHARES)}
    return dict.fromkeys(_TOTALS, 100) | spoiled(_TOTALS + _SHARES) | details | langchains


def readings(record):
    message = SimpleNamespace(usage_metadata=record, response_metadata={"token_usage": record})
    result = SimpleNamespace(generations=[[SimpleNamespace(message=message)]], llm_output=None)
    yield langchain.reply_of(result, "openai").tokens
    yield crewai.reply_of(record, {}).tokens
    yield openai_agents.reply_of(
        SimpleNamespace(type="generation", input=None, model_config=None, usage=record, output=None)
    ).tokens
    yield openai_agents.reply_of_usage(record).tokens
    for read in (usage.openai_tokens, usage.anthropic_tokens, usage.bedrock_tokens, usage.gemini_tokens):
        yield read(record)


def check_possible(tokens):
    assert all(map(is_count, astuple(tokens)[:4]))
    assert all(count is None or is_count(count) for count in astuple(tokens)[4:7])
    assert all(is_count(count) for _, count in tokens.other)
    assert tokens.all_input > 0
    assert (tokens.reasoning or 0) <= tokens.output
    assert (tokens.cache_write_5m or 0) + (tokens.cache_write_1h or 0) <= tokens.cache_write


def test_every_reader_gives_possible_tokens_or_none():
    rng = random.Random(0)

    found = [tokens for _ in range(2000) for tokens in readings(spoiled_record(rng))]

    assert 0.2 < found.count(None) / len(found) < 0.8
    for tokens in filter(None, found):
        check_possible(tokens)


def test_cache_is_taken_out_of_input_only_where_it_was_in():
    streams = {"cache_read": 30, "cache_write": 0, "cache_write_5m": 5, "cache_write_1h": 15}

    assert astuple(checked_tokens(100, 1, input_includes_cache=True, **streams))[:4] == (50, 1, 30, 20)
    assert astuple(checked_tokens(100, 1, input_includes_cache=False, **streams))[:4] == (100, 1, 30, 20)
    assert checked_tokens(49, 1, input_includes_cache=True, **streams) is None
