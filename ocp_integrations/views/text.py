"""Figures and names as text. Only ASCII is added, so that any terminal or pipe can take it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import MAX_PREC, ROUND_HALF_UP, Context, Decimal
from functools import cache, lru_cache

from rich.cells import cell_len
from rich.text import Text

from ocp_integrations.cost.charges import Spend, counted
from ocp_integrations.cost.rates import STREAMS
from ocp_integrations.document.vocabulary import USD_DIGITS

NOTHING = "-"
UNKNOWN = "unknown"
NO_VALUE = "(none)"
STREAM_TITLES = dict(zip(STREAMS, ("input", "cache read", "cache write", "output"), strict=True))

# Control codes, line breaks, marks that reorder text, and the surrogates of an undecodable file name.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_HALF_UP = Context(MAX_PREC, ROUND_HALF_UP)

Cell = str | tuple[str, str]  # text, or text and its style


def printable(text: str) -> str:
    """A name from a document with its control characters spelled out, so that it cannot steer a terminal."""
    return text if text.isprintable() else _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def fixed(value: float, places: int, *, times: int = 1) -> str:
    """The one rounding rule: take the shortest decimal that stands for `value`, and round halves up.

    So 0.00375 is 0.0038, although the nearest float lies just below it. JavaScript's `Intl.NumberFormat`
    does the same; Python's `format` and JavaScript's `toFixed` do not.
    """
    exact = Decimal(repr(value)) * times
    return f"{_HALF_UP.quantize(exact, _unit(places)) if exact.is_finite() else exact:,f}"


@cache
def _unit(places: int) -> Decimal:
    return Decimal(10) ** -places


@lru_cache  # figures repeat in a table with a row for each run
def dollars(usd: float) -> str:
    """Format dollars: to the cent from $10 up, else to four places, or more for two significant digits."""
    size = abs(round(usd, USD_DIGITS))
    places = 2 if size >= 10 or size == 0 else max(4, 1 - Decimal(repr(size)).adjusted())
    return f"{'-' if usd < 0 and size else ''}${fixed(size, places)}"


def bounded_dollars(usd: float | None, spend: Spend) -> str:
    """Format a figure made from `spend`, with `>=` if it is a lower bound and `~` if some was apportioned."""
    if usd is None:
        return NOTHING if spend.complete else UNKNOWN
    return f"{'' if spend.complete else '>='}{'~' if spend.attempts_allocated else ''}{dollars(usd)}"


def usd_of(spend: Spend) -> str:
    return bounded_dollars(spend.priced_usd, spend)


def tokens_of(spend: Spend, stream: str | None = None) -> str:
    count = spend.streams[stream] if stream else spend.tokens
    if count is None:
        return NOTHING if spend.tokens_complete else UNKNOWN
    return f"{'' if spend.tokens_complete else '>='}{count:,}"


@lru_cache
def percent(share: float | None) -> str:
    if share is None:
        return NOTHING
    whole = fixed(share, 0, times=100)
    # Show two decimals where rounding would wrongly give 0% or 100%.
    return f"{fixed(share, 2, times=100) if whole in ('0', '100') and share not in (0, 1) else whole}%"


@lru_cache
def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOTHING
    if seconds < 1:
        return f"{fixed(seconds, 0, times=1000)}ms"
    if seconds < 120:
        return f"{fixed(seconds, 1)}s"
    return f"{fixed(seconds / 60, 1)}m" if seconds < 7200 else f"{fixed(seconds / 3600, 1)}h"


def caveats(spend: Spend) -> list[str]:
    """What must be said wherever `spend` is shown."""
    notes = []
    if spend.gaps:
        notes.append(f"Incomplete (>= marks a lower bound): {'; '.join(spend.gaps)}.")
    if spend.attempts_allocated:
        part = f"{dollars(spend.allocated_usd)} in {counted(spend.attempts_allocated, 'attempt')}"
        notes.append(f"Not all measured (~): {part} was allocated from a coarser total.")
    if spend.attempts_not_repriced:
        notes.append(
            f"Kept the recorded dollars of {counted(spend.attempts_not_repriced, 'attempt')}: "
            "the model has no rate, the dollars were stated, or the price depends on more than is on record."
        )
    return notes


def line(*cells: Cell) -> Text:
    return Text.assemble(*((printable(text), style) for text, style in map(_styled, cells)))


def table(header: Sequence[str], rows: Sequence[Sequence[Cell]], names: int) -> Iterator[Text]:
    """Lines with the first `names` columns flush left and the rest flush right. Nothing is cut short."""
    rows = [[(title, "bold") for title in header], *rows]
    columns = [_padded(column, at < names) for at, column in enumerate(zip(*rows, strict=True))]
    for row, texts in zip(rows, zip(*columns, strict=True), strict=True):
        if tuple in map(type, row):
            text = Text.assemble(
                *((f"{each}  ", _styled(cell)[1]) for each, cell in zip(texts, row, strict=True))
            )
            text.rstrip()
            yield text
        else:
            yield Text("  ".join(texts).rstrip())


def _padded(column: Sequence[Cell], is_flush_left: bool) -> list[str]:
    texts = [cell if isinstance(cell, str) else cell[0] for cell in column]
    pad = str.ljust if is_flush_left else str.rjust
    whole = "".join(texts)
    if whole.isascii() and whole.isprintable():  # then each character is one cell wide
        width = max(map(len, texts))
        return [pad(text, width) for text in texts]
    texts = list(map(printable, texts))
    width = max(map(cell_len, texts))
    return [pad(text, width + len(text) - cell_len(text)) for text in texts]


def _styled(cell: Cell) -> tuple[str, str]:
    return (cell, "") if isinstance(cell, str) else cell


def gates_line(suggested: Mapping[str, str]) -> str:
    """The option to paste, from a run's `SUGGESTED_GATES`: `gates={"review": "write"}`."""
    return f"gates={json.dumps(dict(suggested), ensure_ascii=False)}"
