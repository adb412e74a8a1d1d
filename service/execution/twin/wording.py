"""The twin's gap, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from tapewise.venue.formatting import amount


def gap_facts(gap: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if not gap["orders"]:
        return
    pnl = f"live PnL differs by {amount(gap['pnl_gap'])}"
    yield "twin", f"{pnl}; over the last {gap['orders']:,} orders:"
    if None not in (gap["live_latency_ms"], gap["twin_latency_ms"]):
        yield "  latency", f"{gap['live_latency_ms']:,.0f} ms live, {gap['twin_latency_ms']:,.0f} ms assumed"
    yield "  filled", f"{gap['live_fill_rate']:.0%} live, {gap['twin_fill_rate']:.0%} in the twin"
    if (bps := gap["price_gap_bps"]) is not None:
        lean = f"{abs(bps):.2f} bps {'worse' if bps > 0 else 'better'}" if round(bps, 2) else "no worse"
        yield "  prices", f"{lean} live, and {gap['price_error_bps']:.2f} bps apart on average"
