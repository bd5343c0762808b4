"""One model's rates, and the arithmetic that every request runs."""

from msgspec import Struct

from ocp_integrations.cost.tokens import Tokens


class Rates(Struct, frozen=True):
    """Dollars per million tokens. NaN is a rate that nobody gave: it spoils a sum only if it is needed."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    reasoning: float
    per_million_requests: float = 0.0
    # Past this much input, the whole request is billed at `long_context`.
    longest_input: int = 0
    long_context: "Rates | None" = None

    def usd(self, tokens: Tokens) -> float:
        if self.long_context is not None and tokens.all_input > self.longest_input:
            return self.long_context.usd(tokens)
        output, written = tokens.output, tokens.cache_write
        total = tokens.input * self.input + self.per_million_requests
        if tokens.cache_read:
            total += tokens.cache_read * self.cache_read
        if written_1h := tokens.cache_write_1h:
            total += written_1h * self.cache_write_1h
            written -= written_1h
        if written:
            total += written * self.cache_write
        if reasoning := tokens.reasoning:
            total += reasoning * self.reasoning
            output -= reasoning
        if output:
            total += output * self.output
        return total / 1e6
