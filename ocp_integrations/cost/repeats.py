"""Two reports of one request."""

from ocp_integrations.cost.tokens import Reply, Tokens, checked_tokens


def totals(tokens: Tokens) -> tuple[int, int]:
    """All input and all output: what two reports of one request agree on, whatever else each leaves out."""
    return tokens.all_input, tokens.output


def combined(outer: Reply, inner: Reply) -> Reply:
    """All that two reports of one request know."""
    tokens = _fuller(outer.tokens, inner.tokens)
    return Reply(
        tokens,
        outer.model or inner.model,
        "refused" if tokens is None and "refused" in (outer.kind, inner.kind) else "billed",
        outer.service_tier or inner.service_tier,
        inner.usd if outer.usd is None else outer.usd,
        outer.response_id or inner.response_id,
        outer.provider or inner.provider,
    )


def _fuller(outer: Tokens | None, inner: Tokens | None) -> Tokens | None:
    if outer is None or inner is None:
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
    return fuller or outer
