"""Gives the simulated venue the funding rates of the real one."""

from collections.abc import Iterable
from contextlib import suppress

import ccxt
import structlog

from tapewise.service.adapters.base.client import Client
from tapewise.service.adapters.base.limiter import Call, RateLimiter
from tapewise.venue.errors import InputError
from tapewise.venue.simulator import Simulator
from tapewise.venue.units import DAY_NS, MS_NS, SECOND_NS

_SAME_SETTLEMENT_NS = 60 * SECOND_NS  # one is announced on the hour, and listed a little off it
_MAX_PAGES = 20
_log = structlog.get_logger()


def add_rates(simulator: Simulator, symbol_id: int, rates: Iterable[tuple[int, float]]) -> None:
    """A rate replaces an earlier one for the same settlement. Those long settled are dropped."""
    since_ns = simulator.venue.now_ns - DAY_NS
    rows: list[tuple[int, float]] = list(simulator.blueprint.funding_history.get(symbol_id, ()))
    for ts_ns, rate in rates:
        rows = [row for row in rows if abs(row[0] - ts_ns) >= _SAME_SETTLEMENT_NS] + [(ts_ns, rate)]
    with suppress(InputError):  # a nonsensical rate: the profile's applies
        simulator.set_funding_history({symbol_id: [row for row in rows if row[0] > since_ns]})


def drop_rate(simulator: Simulator, symbol_id: int, ts_ns: int) -> None:
    rows = simulator.blueprint.funding_history.get(symbol_id, ())
    simulator.set_funding_history({symbol_id: [row for row in rows if row.ts_ns != ts_ns]})


async def add_missed_rates(
    simulator: Simulator, client: Client, limiter: RateLimiter, symbol_id: int, symbol: str
) -> None:
    """Those since the venue's clock stopped. It pays them as the next event moves its clock on."""
    since_ms = simulator.venue.now_ns // MS_NS + 1
    try:
        for _ in range(_MAX_PAGES):
            await limiter.take(Call.MARKET_DATA)
            page = await client.fetch_funding_rate_history(symbol, since_ms)
            rates = [(row["timestamp"] * MS_NS, float(row["fundingRate"])) for row in page]
            if not rates:
                return
            add_rates(simulator, symbol_id, rates)
            since_ms = max(rates)[0] // MS_NS + 1
    except (ccxt.BaseError, LookupError, TypeError, ValueError) as error:
        cause = type(error).__name__
        _log.warning("cannot read past funding rates: the profile's rate applies", symbol=symbol, why=cause)
