"""A summary's money, in the words that `run`, `status` and `report` share."""

from collections.abc import Iterator, Mapping
from typing import Any

from tapewise.venue.formatting import amount, percent


def money_facts(run: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield "fees paid", amount(run["fees"], "")
    for currency, paid in run.get("other_fees", {}).items():
        yield f"  of them in {currency}", f"{paid:,.8f} {currency}"
    yield "funding paid", amount(run["funding"], "")
    if other := run.get("other_income"):
        yield "rebates less charges", f"{other:+,.3f}"
    if transfers := run.get("transfers", 0.0):
        yield "transfers", f"{transfers:+,.2f}, which is not PnL"
    start, end = run["opening_equity"], run["equity_at_mark"]
    pnl = end - start - transfers
    yield "equity", f"{start:,.2f} to {end:,.2f}" + (f" ({percent(100 * pnl / start)})" if start else "")
    yield "PnL", amount(pnl)
