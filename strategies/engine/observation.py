"""What a policy sees."""

from tapewise.strategies.engine.features import SIGNED_FEATURES, squash, write_features
from tapewise.strategies.engine.formulas import write_formulas
from tapewise.strategies.engine.parent import write_parent
from tapewise.strategies.engine.state import PriceWindow, SymbolState, Trader, has_formulas
from tapewise.venue.compiler import Float32s, Table, array_kernel, called_kernel, kernel
from tapewise.venue.engine.position import notional, unrealized_pnl
from tapewise.venue.engine.queue import share_ahead
from tapewise.venue.messages import SELL
from tapewise.venue.units import SCALE

SLOT_WIDTH = 4
ACCOUNT_WIDTH = 3


@kernel
def restart_window(window: PriceWindow) -> None:
    window.first_price = window.oldest = 0
    for index in range(len(window.ratios)):
        window.ratios[index] = 1.0


@kernel
def add_price(window: PriceWindow, size: int, price: int) -> None:
    if window.first_price == 0:
        window.first_price = price
    window.ratios[window.oldest] = window.ratios[window.oldest + size] = price / window.first_price
    window.oldest = window.oldest + 1 if window.oldest + 1 < size else 0


@called_kernel
def add_close(symbol: SymbolState, now_ns: int) -> None:
    """If its candle has ended. Before the symbol sees any trade of that time."""
    candle = symbol.window.candle[0]
    if 0 < candle.ends_ns <= now_ns:
        add_price(symbol.window, symbol.observation.window_size, symbol.data.prints.last_price)
        candle.ends_ns = 0


@kernel
def write_observation(trader: Trader, out: Float32s) -> None:
    """Each symbol in turn, then the account if it is shown, or a parent order."""
    at = 0
    for index in range(len(trader.symbols)):
        at = write_symbol(trader.symbols[index], out, at)
    if trader.shows_account:
        _write_account(trader, out, at)
    elif len(trader.symbols[0].parent):
        symbol = trader.symbols[0]
        write_parent(symbol.parent[0], out, at)
        if symbol.parent[0].side == SELL:
            _mirror(symbol, out[:at])


@kernel
def write_symbol(symbol: SymbolState, out: Float32s, at: int) -> int:
    """Return the place after the last."""
    if has_formulas(symbol):
        count = symbol.own[0].features
        write_formulas(symbol, out[at : at + count])
        at += count
    elif symbol.observation.is_stationary:
        at = write_features(symbol, out, at)
    else:
        at = _write_prices(symbol, out, at)
    return _write_slots(symbol, out, at)


@kernel
def _write_prices(symbol: SymbolState, out: Float32s, at: int) -> int:
    size = symbol.observation.window_size
    _write_window(symbol.window.ratios, symbol.window.oldest, out[at : at + size])
    last_price = symbol.data.prints.last_price
    out[at + size] = symbol.position.qty / SCALE
    out[at + size + 1] = unrealized_pnl(symbol.position, last_price) if last_price else 0.0
    return at + size + 2


@array_kernel
def _write_window(ratios: Table[float], oldest: int, out: Float32s) -> None:
    for index in range(len(out)):
        out[index] = ratios[oldest + index]


@kernel
def _write_slots(symbol: SymbolState, out: Float32s, at: int) -> int:
    config, data = symbol.observation, symbol.data
    slots = out[at : at + SLOT_WIDTH * config.slots]
    for index in range(len(slots)):
        slots[index] = 0.0
    for index in range(symbol.order_count):
        order = symbol.tracked[index]
        if 0 <= order.slot < config.slots:
            place, age = SLOT_WIDTH * order.slot, order.age / config.window_size
            distance = (order.price - data.prints.last_price) / data.tick / max(config.max_offset, 1)
            slots[place] = order.side * order.leaves / config.max_position
            slots[place + 1] = squash(age) if config.is_stationary else age
            slots[place + 2] = min(max(distance, -1.0), 1.0)
            slots[place + 3] = share_ahead(order.queue)
    return at + len(slots)


@kernel
def _write_account(trader: Trader, out: Float32s, at: int) -> None:
    size = gain = 0.0
    for index in range(len(trader.symbols)):
        symbol = trader.symbols[index]
        size += notional(symbol.data.prints.last_price, abs(symbol.position.qty))
        gain += unrealized_pnl(symbol.position, symbol.data.prints.last_price)
    unit = (
        trader.opening_wallet
        if trader.symbols[0].observation.is_stationary and trader.opening_wallet > 0
        else 1.0
    )
    out[at], out[at + 1], out[at + 2] = trader.wallet / unit, size / unit, gain / unit


@called_kernel
def _mirror(symbol: SymbolState, out: Float32s) -> None:
    """A sale is shown as a purchase in a market turned upside down, so that one lesson serves both."""
    if symbol.observation.is_stationary and not has_formulas(symbol):
        for place in SIGNED_FEATURES:
            out[place] = -out[place]
    for place in range(len(out) - SLOT_WIDTH * symbol.observation.slots, len(out), 2):  # sizes and distances
        out[place] = -out[place]
