"""What a trader remembers of the market, as against its account. It can pass to another trader."""

from typing import Any

from numpy.typing import NDArray

from tapewise.strategies.engine.state import Trader
from tapewise.venue.compiler.columns import columns_of

PRICES = "desks.data.prints.", "desks.data.book", "desks.data.has_book"
WINDOWS = "desks.window.", "desks.statistics.", "cadence.trades_to_skip", "cadence.next_ns"
WHOLE = *PRICES, *WINDOWS


def market_memory(trader: Trader, parts: tuple[str, ...] = WHOLE) -> dict[str, NDArray[Any]]:
    return {name: column.copy() for name, column in columns_of(trader).items() if name.startswith(parts)}
