"""A month's spend as an invoice lists it: booked when it was spent, by stream and fee."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from ocp_integrations.cost.charges import Spend
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading.corpus import LeftOut, ask
from ocp_integrations.reading.reports import checked_dimensions, key_json, key_text
from ocp_integrations.reading.run import RunRecord
from ocp_integrations.reading.sums import LABEL, PERIODS, Question

_OF_LINE = ("provider", "model", "node", "day", "hour")
BILL_DIMENSIONS = (*_OF_LINE, "workflow", f"{LABEL}KEY")
MONTH = re.compile(r"\s*([12]\d{3})[-/.](0?[1-9]|1[0-2])\s*", re.ASCII)


@dataclass(slots=True)
class BillRow:
    """One row of a bill. `spend` is the sum of `tokens` and all the `fees`."""

    key: tuple[str | None, ...] = ()
    spend: Spend = field(default_factory=Spend)
    tokens: Spend = field(default_factory=Spend)
    fees: dict[str, Spend] = field(default_factory=lambda: defaultdict(Spend))

    def add(self, spend: Spend, fee: str | None) -> None:
        self.spend += spend
        if fee:
            self.fees[fee] += spend
        else:
            self.tokens += spend

    def to_json(self) -> Json:
        fees = [{"name": name, "units": fee.units, "usd": fee.usd} for name, fee in sorted(self.fees.items())]
        return self.spend.to_json() | self.tokens.stream_usd | {"fees": fees}


@dataclass
class Bill:
    """What `bill` found.

    Attributes:
        undated: Spend that is in no row, since its document does not say in which month it fell.

    Examples:
        >>> bill(Corpus(), "2027-02").total.spend.usd
    """

    month: str
    by: tuple[str, ...]
    rows: list[BillRow]
    total: BillRow
    undated: Spend
    left_out: LeftOut

    def to_json(self) -> Json:
        return {
            "month": self.month,
            "by": list(self.by),
            "rows": [{"key": key_json(row.key), **row.to_json()} for row in self.rows],
            "total": self.total.to_json(),
            "undated_usd": self.undated.known_usd,
            **self.left_out.to_json(),
        }


def bill(
    runs: Iterable[RunRecord], month: str | None = None, by: str | Iterable[str] = ("provider", "model")
) -> Bill:
    """Sum what was spent in one month, whenever its run began.

    Args:
        runs: A `Corpus`, or any runs.
        month: Such as `"2027-02"`, in UTC. The default is this month.
        by: Some of `BILL_DIMENSIONS`. Periods go by when the request was sent.

    Examples:
        >>> for row in bill(Corpus("ocp-runs"), "2027-02").rows:
        ...     print(row.key, row.spend.usd, row.tokens.stream_usd)
    """
    dimensions = checked_dimensions(by, BILL_DIMENSIONS)
    start, end = month_window(month)
    question = Question(
        run_keys=(*(name for name in dimensions if name not in _OF_LINE), "lacks_record"),
        line_keys=(*(name for name in dimensions if name in _OF_LINE), "fee", "month", "last_hour"),
        spent=(start, end),
        itemized=True,
    )
    (sums,), left_out = ask(runs, [question])
    rows: dict[tuple[str | None, ...], BillRow] = {}
    total, undated = BillRow(), Spend()
    for run_key, spends in sums.lines.items():
        for line_key, spend in spends.items():
            keys = dict(
                zip((*question.run_keys, *question.line_keys, "rework"), run_key + line_key, strict=True)
            )
            if keys["lacks_record"]:
                spend.attempts_without_record = spend.attempts
            if spend.complete and spend.usd is None:
                continue  # steps that used no model
            if keys["month"] != start or (keys["last_hour"] or start) >= end:
                undated += spend
                spend = Spend(attempts_undated=spend.attempts or 1)
            key = tuple(key_text(name, keys[name]) for name in dimensions)
            own = spend.for_one_model() if "model" in dimensions or "provider" in dimensions else spend
            rows.setdefault(key, BillRow(key)).add(own, keys["fee"])
            total.add(spend, keys["fee"])
    for row in (*rows.values(), total):
        row.spend += left_out.gap
    in_order = sorted(rows.values(), key=lambda row: [(each is None, each or "") for each in row.key])
    return Bill(f"{start:%Y-%m}", dimensions, in_order, total, undated, left_out)


def month_window(month: str | None) -> tuple[datetime, datetime]:
    """The month's start, and that of the next."""
    if month is None:
        start = PERIODS["month"](datetime.now(UTC))
    elif named := MONTH.fullmatch(month):
        start = datetime(int(named[1]), int(named[2]), 1, tzinfo=UTC)
    else:
        raise ValueError(f"{month[:80]!r} is not a month; write the year and the month, such as 2027-02")
    return start, PERIODS["month"](start + timedelta(days=31))
