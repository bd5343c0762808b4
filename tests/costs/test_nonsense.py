import re
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import astuple

from ocp_integrations.cost.tokens import UNITS, checked_tokens, is_count
from ocp_integrations.cost.wire import anthropic, bedrock, gemini
from ocp_integrations.cost.wire.openai_usage import openai_tokens
from tests.costs.nonsense import check_readings
from tests.costs.replies import encoded, exchange_at, reply, streams


def test_spoiled_usage_gives_possible_tokens_or_none():
    readers = openai_tokens, anthropic.anthropic_tokens, bedrock.bedrock_tokens, gemini.gemini_tokens

    check_readings(lambda record: [read(record) for read in readers])


def test_cache_is_taken_out_of_input_only_where_it_was_in():
    streams = {"cache_read": 30, "cache_write": 0, "cache_write_5m": 5, "cache_write_1h": 15}

    assert astuple(checked_tokens(100, 1, input_includes_cache=True, **streams))[:4] == (50, 1, 30, 20)
    assert astuple(checked_tokens(100, 1, input_includes_cache=False, **streams))[:4] == (100, 1, 30, 20)
    assert checked_tokens(49, 1, input_includes_cache=True, **streams) is None


_SCALARS = st.sampled_from([None, 0, 7, -1, 10**30, 1.5, True, "", "message", "fallback", "refusal", "AUDIO"])
# Every name in the readers' source, so that a new field is spoiled too.
_SOURCES = "".join(path.read_text(encoding="utf-8") for path in Path(gemini.__file__).parent.glob("*.py"))
_NAMES = sorted({*re.findall(r'\("(\w+)"\)|, "(\w+)"\)|\n    (\w+): ', _SOURCES)})
_KEYS = st.sampled_from(["".join(groups) for groups in _NAMES])
_JSON = st.recursive(
    _SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=6)
)
_HOLDERS = "usage usageMetadata meta message response interaction output content tool_usage trace usage_info"
_BODIES = (
    st.dictionaries(st.sampled_from(_HOLDERS.split()), _JSON, max_size=3) | _JSON | st.binary(max_size=20)
)
_PATHS = """
    v1/chat/completions v1/responses v1/messages v1/embeddings v1/images/edits v1/audio/speech v1/ocr v2/chat
    v1/audio/transcriptions api/chat v1beta/interactions models/m:generateContent model/m/converse
    model/m/invoke
""".split()


@given(_BODIES, st.lists(_BODIES, max_size=3))
@settings(deadline=None, suppress_health_check=list(HealthCheck))
def test_no_reply_makes_a_reader_raise(body, events):
    for path in _PATHS:
        address = f"api.openai.com/{path}"
        exchange = exchange_at(address, body)
        for event in events:
            exchange.event(encoded(event))
        found = reply(address, body), exchange.streamed({}.get)

        assert all(name in UNITS and count > 0 for each in found for name, count in each.units)
        assert all(is_count(count) for each in found if each.tokens for count in streams(each.tokens))
