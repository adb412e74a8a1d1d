"""Stationary features: they look the same at any price level, trade size and trading pace."""

import math

from tapewise.strategies.engine.state import Statistics, SymbolState
from tapewise.venue.compiler import Float32s, called_kernel, kernel
from tapewise.venue.engine.book import Ladder, level_at
from tapewise.venue.engine.market_data import MarketData, touch
from tapewise.venue.engine.prints import estimated_spread
from tapewise.venue.messages import BUY, SELL, Event, side_of
from tapewise.venue.units import SCALE, SECOND_NS

HORIZONS_S = (1.0, 4.0, 16.0, 64.0, 256.0, 1024.0)
FEATURE_NAMES = (
    *(f"{name}_{seconds:g}s" for seconds in HORIZONS_S for name in ("return", "flow")),
    "volatility",
    "recent_volatility",
    "spread",
    "book_imbalance",
    "time_to_funding",
    "position",
    "unrealized_return",
)
SIGNED_FEATURES = (*range(2 * len(HORIZONS_S)), *map(FEATURE_NAMES.index, ("book_imbalance", "position")))

_BPS = 10_000
_RECENT = HORIZONS_S.index(16.0)
_SQUASH_LIMIT = 3.0
_TYPICAL_GAIN_BPS = 20.0
_FUNDING_INTERVAL_NS = 8 * 3_600 * SECOND_NS


@called_kernel
def add_trade(statistics: Statistics, data: MarketData, event: Event) -> None:
    side = side_of(event)
    # Taking half the spread off each print keeps the bid-ask bounce out of the returns.
    mid = max(event.price - side * estimated_spread(data.prints, data.tick) / 2, event.price / 2)
    change = mid / statistics.mid - 1.0 if statistics.mid else 0.0
    seconds = max(event.ts_ns - statistics.ts_ns, 0) / SECOND_NS if statistics.mid else 0.0
    statistics.mid, statistics.ts_ns = mid, max(event.ts_ns, statistics.ts_ns)
    for index in range(len(statistics.horizons)):
        horizon = statistics.horizons[index]
        # Unlike exp(), a division gives the same bits on every machine.
        kept = HORIZONS_S[index] / (HORIZONS_S[index] + seconds) if seconds else 1.0
        horizon.seconds = (horizon.seconds + seconds) * kept
        horizon.returns = horizon.returns * kept + change
        horizon.squared_returns = horizon.squared_returns * kept + change * change
        horizon.signed_qty = horizon.signed_qty * kept + side * event.qty
        horizon.qty = horizon.qty * kept + event.qty


@called_kernel
def write_features(symbol: SymbolState, out: Float32s, at: int) -> int:
    """Return the place after the last."""
    statistics, data, position = symbol.statistics, symbol.data, symbol.position
    volatility = _volatility(statistics, len(HORIZONS_S) - 1)
    for index in range(len(HORIZONS_S)):
        horizon = statistics.horizons[index]
        out[at] = squash(_ratio(horizon.returns, volatility * math.sqrt(HORIZONS_S[index])))
        out[at + 1] = _ratio(horizon.signed_qty, horizon.qty)
        at += 2
    bid, ask = touch(data, SELL), touch(data, BUY)
    bid_size, ask_size = _best_size(data.book.bids), _best_size(data.book.asks)
    gain = _ratio(data.prints.last_price / SCALE - position.entry_price, position.entry_price)
    out[at] = squash(volatility * _BPS)
    out[at + 1] = squash(_ratio(_volatility(statistics, _RECENT), volatility))
    out[at + 2] = squash(_ratio(float(ask - bid), statistics.mid) * _BPS) if bid and ask else 0.0
    out[at + 3] = _ratio(bid_size - ask_size, bid_size + ask_size) if data.has_book else 0.0
    out[at + 4] = 1.0 - statistics.ts_ns % _FUNDING_INTERVAL_NS / _FUNDING_INTERVAL_NS
    out[at + 5] = position.qty / symbol.observation.max_position
    out[at + 6] = squash((gain if position.qty > 0 else -gain) * _BPS / _TYPICAL_GAIN_BPS)
    return at + 7


@kernel
def squash(value: float) -> float:
    """Leaves small values nearly alone, and bounds large ones."""
    return _SQUASH_LIMIT * value / (_SQUASH_LIMIT + abs(value))


@kernel
def _volatility(statistics: Statistics, index: int) -> float:
    """Of the return over one second."""
    horizon = statistics.horizons[index]
    return math.sqrt(horizon.squared_returns / max(horizon.seconds, 1.0))


@kernel
def _ratio(value: float, scale: float) -> float:
    return value / scale if scale > 0 else 0.0


@kernel
def _best_size(ladder: Ladder) -> float:
    return float(level_at(ladder, 0).size) if ladder.depth else 0.0
