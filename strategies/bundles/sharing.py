"""A bundle whose network all symbols share, set to trade the symbols of a market."""

from collections.abc import Mapping
from statistics import median

from tapewise.replay.rules import rules_of
from tapewise.replay.source import TapeSymbol
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.settings import SymbolSettings
from tapewise.strategies.tasks.kinds import PortfolioTask
from tapewise.strategies.tasks.sizes import quantity_worth
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument, plain_name


def for_symbols(bundle: Bundle, symbols: Mapping[int, TapeSymbol], prices: Mapping[int, float]) -> Bundle:
    """One that it was trained on keeps its rules. Another takes the market's, and a like worth."""
    manifest = bundle._manifest
    trained, first_prices = manifest.settings.symbols, manifest.first_prices
    known = {plain_name(name) or str(i): i for i, name in manifest.symbol_names.items()}
    value = median(own.action.max_position * first_prices[i] for i, own in trained.items())
    settings, starts = {}, {}
    for i, symbol in sorted(symbols.items()):
        if (old := known.get(plain_name(symbol.name) or str(i))) is not None:
            own, starts[i] = trained[old], first_prices[old]
        else:
            own = _like(trained[min(trained)], rules_of(symbol, manifest.venue), value, prices.get(i))
            starts[i] = prices.get(i, 1.0)
        if isinstance(task := own.task, PortfolioTask) and len(symbols) != len(trained):
            weight = min(task.max_weight * len(trained) / len(symbols), task.max_leverage)
            own = own.model_copy(update={"task": task.model_copy(update={"max_weight": weight})})
        settings[i] = own
    if not settings:
        raise InputError("the bundle does not fit: this market has no symbol for it to trade")
    changes = {
        "settings": type(manifest.settings).model_validate(dict(manifest.settings) | {"symbols": settings}),
        "symbol_names": {i: symbols[i].name for i in settings},
        "first_prices": starts,
    }
    return Bundle(manifest.model_copy(update=changes), bundle._arrays)


def _like(other: SymbolSettings, symbol: Instrument, value: float, price: float | None) -> SymbolSettings:
    if isinstance(other.task, PortfolioTask):
        largest = max(symbol.lot_size or 0, 1.0)
    elif price:
        largest = quantity_worth(value, price, symbol.lot_size)
    else:
        raise InputError(
            f"the bundle was not trained on {symbol.name}, and a feed has no price yet by which to size its "
            "position. Go on training with --from on a tape that has it, or use --task portfolio"
        )
    scale = {"max_position": largest, "tick_size": symbol.tick_size}
    rules = scale | {"lot_size": symbol.lot_size, "min_notional": symbol.min_notional}
    parts = {
        "observation": other.observation.model_copy(update=scale),
        "action": other.action.model_copy(update=rules),
    }
    return other.model_copy(update=parts)
