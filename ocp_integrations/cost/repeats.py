"""Two reports of one model request: the evidence that they are one, and what they say together."""

from functools import lru_cache

from msgspec.structs import replace

from ocp_integrations.cost.tokens import DEFERRED_TIERS, STANDARD_TIERS, Reply, Tokens, checked_tokens


def totals(tokens: Tokens) -> tuple[int, int]:
    """All input and all output, whatever breakdown a report leaves out."""
    return tokens.all_input, tokens.output


def inputs(reply: Reply) -> set[int]:
    """The counts that a report may give as this reply's input: with or without the cache and the parts."""
    if reply.tokens is None:
        return set()
    whole = reply.tokens.all_input
    parts = sum(part.tokens.all_input for part in reply.parts if part.tokens)
    return {reply.tokens.input, whole, whole + parts}


def outputs(reply: Reply) -> set[int]:
    """The counts that a report may give as this reply's output: with or without reasoning and the parts."""
    if reply.tokens is None:
        return set()
    whole = reply.tokens.output
    parts = sum(part.tokens.output for part in reply.parts if part.tokens)
    return {whole - (reply.tokens.reasoning or 0), whole, whole + parts}


def same_counts(one: Reply, other: Reply) -> bool:
    return bool(inputs(one) & inputs(other) and outputs(one) & outputs(other))


def contradict(one: Reply, other: Reply) -> bool:
    """Whether both have counts, and these agree neither on the input nor on the output."""
    if one.tokens is None or other.tokens is None:
        return False
    return not (inputs(one) & inputs(other) or (outputs(one) & outputs(other)) - {0})


def is_estimate(counts: Tokens, real: tuple[int, int]) -> bool:
    """Whether `counts` are within a quarter of the real input and output, as a local tokenizer's would be."""
    return all(abs(ours - theirs) <= theirs / 4 for ours, theirs in zip(totals(counts), real, strict=True))


def same_response(one: Reply, other: Reply) -> bool:
    """Whether two replies are one response.

    An id alone is no proof: some local servers draw theirs from a thousand numbers.
    """
    return one.response_id is not None and one.response_id == other.response_id and not contradict(one, other)


def are_two_responses(one: Reply, other: Reply) -> bool:
    """Whether both have ids of the same format, and those differ. LiteLLM makes up its own ids."""
    ours, theirs = one.response_id or "", other.response_id or ""
    are_alike = ours[:4] == theirs[:4] and abs(len(ours) - len(theirs)) < 3
    return ours != theirs and are_alike and "litellm" not in (one.provider, other.provider)


def adds_up(whole: Reply, parts: list[Reply]) -> bool:
    counts = [totals(part.tokens) for part in parts if part.tokens]
    return whole.tokens is not None and totals(whole.tokens) == tuple(map(sum, zip(*counts, strict=True)))


@lru_cache(maxsize=1024)
def same_model(one: str, other: str) -> bool:
    """Whether the names differ at most in a provider's prefix and a version or date at the end."""
    shorter, longer = sorted((name.lower().rpartition("/")[2] for name in (one, other)), key=len)
    before, found, after = longer.rpartition(shorter) if shorter else ("", "", "")
    is_version = after[:1] in "-@:" and (after[1:].lstrip("v")[:1].isdigit() or after[1:] in ("", "latest"))
    return bool(found) and before[-1:] in ".:" and is_version


def combined(outer: Reply, inner: Reply) -> Reply:
    """Merge two reports of one request, when neither was read from the HTTP reply."""
    tokens = _fuller(outer.tokens, inner.tokens)
    counted = [reply for reply in (outer, inner) if reply.is_metered]
    return replace(
        _named(outer, inner),
        tokens=tokens,
        kind="refused" if not counted and "refused" in (outer.kind, inner.kind) else "billed",
        usd=inner.usd if outer.usd is None else outer.usd,
        units=outer.units or inner.units,
        parts=outer.parts or inner.parts,
        partial=all(reply.partial for reply in counted) if counted else outer.partial or inner.partial,
    )


def completed(wire: Reply, report: Reply, *, is_meant: bool) -> Reply:
    """The HTTP reply's figures, completed with what only another report of it knows.

    A hook's counts are used only if the reply could not be read to its end: if it was, and had no usage, they
    are just a client's estimate. With `is_meant`, the counts are the user's or a poll's, and always fill a
    gap.
    """
    if report == wire:
        return wire
    if report.gap == "possible_repeat":
        return replace(wire, partial=True, gap=report.gap)
    if wire.service_tier in DEFERRED_TIERS.values() and report.service_tier in STANDARD_TIERS:
        report = replace(report, service_tier=wire.service_tier)  # which only the request tells
    if (
        not wire.is_metered
        and report.is_metered
        and (is_meant or wire.partial or wire.gap == "unknown_format")
    ):
        return _named(report, wire)
    if (
        is_meant
        and wire.partial
        and wire.tokens
        and report.tokens
        and report.tokens.output > wire.tokens.output
    ):
        return _named(report, wire)
    wire = _named(wire, report)
    if is_meant and report.service_tier not in STANDARD_TIERS:
        wire = replace(wire, service_tier=report.service_tier)
    if wire.model and report.model and report.model.startswith(f"{wire.model}-"):
        wire = replace(wire, model=report.model)  # Azure answers "gpt-4", and only the client has the version
    if is_meant and report.usd is not None:
        wire = replace(wire, usd=report.usd)
    if wire.tokens and report.tokens and totals(wire.tokens) == totals(report.tokens):
        wire = replace(wire, tokens=_fuller(wire.tokens, report.tokens))
    return wire


def _named(reply: Reply, other: Reply) -> Reply:
    return replace(
        reply,
        model=reply.model or other.model,
        service_tier=reply.service_tier or other.service_tier,
        response_id=reply.response_id or other.response_id,
        provider=reply.provider or other.provider,
        region=reply.region or other.region,
    )


def _fuller(outer: Tokens | None, inner: Tokens | None) -> Tokens | None:
    if outer is None or inner is None or outer == inner:
        return outer or inner
    if totals(outer) != totals(inner):
        return max(outer, inner, key=lambda tokens: sum(totals(tokens)))
    buckets = outer if outer.cache_write_5m or outer.cache_write_1h else inner
    fuller = checked_tokens(
        *totals(outer),
        input_includes_cache=True,
        cache_read=outer.cache_read or inner.cache_read,
        cache_write=outer.cache_write or inner.cache_write,
        cache_write_5m=buckets.cache_write_5m,
        cache_write_1h=buckets.cache_write_1h,
        reasoning=outer.reasoning if inner.reasoning is None else outer.reasoning or inner.reasoning,
        other=outer.other or inner.other,
    )
    return replace(fuller, by_medium=outer.by_medium or inner.by_medium) if fuller else outer
