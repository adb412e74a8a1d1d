"""Lets the compiled loop skip the risk checks for as long as they could find nothing."""

from tapewise.service.portfolio.valuation import Valuation, equity_of
from tapewise.venue.compiler import Record, kernel


class QuietBand(Record):
    lowest_equity: float
    highest_equity: float
    until_ns: int  # in event time. With 0, every event is checked


@kernel
def is_quiet(band: QuietBand, valuation: Valuation) -> bool:
    return (
        valuation.event_ns < band.until_ns
        and not valuation.has_left_range
        and band.lowest_equity < equity_of(valuation) <= band.highest_equity
    )
