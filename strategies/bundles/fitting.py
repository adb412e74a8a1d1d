"""Whether a bundle suits the market and the venue that it is about to meet."""

import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace

from tapewise.replay.source import Prints, TapeSymbol
from tapewise.replay.tape import Tape
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.venue.errors import InputError
from tapewise.venue.events import Kind
from tapewise.venue.instruments import Instrument
from tapewise.venue.profile import VenueProfile
from tapewise.venue.units import positive_units


def fit_to_tape(
    bundle: Bundle, tape: Tape, venue: VenueProfile | None = None, allow_mismatch: bool = False
) -> Bundle:
    """The bundle under the tape's symbol ids."""
    needs_book = bundle._manifest.tape.has_book
    lacks_book = needs_book and not any((batch["kind"] == Kind.LEVEL.value).any() for batch in tape.batches())
    return fit_to_market(bundle, tape.symbols, tape.prints, lacks_book, venue, allow_mismatch)


def fit_to_market(
    bundle: Bundle,
    symbols: Mapping[int, TapeSymbol],
    prints: Prints | None,
    lacks_book: bool,
    venue: VenueProfile | None = None,
    allow_mismatch: bool = False,
) -> Bundle:
    """A rule, a name or a kind of print that is not known is no difference."""
    fitted = bundle._renumbered(_matching_ids(bundle._manifest.symbol_names, symbols))
    trained = fitted._manifest
    differences = [
        d for own in instruments_of_bundle(fitted) for d in _rule_differences(own, symbols[own.symbol_id])
    ]
    if prints and trained.tape.prints and prints != trained.tape.prints:
        differences.append(f"the prints are {prints}, but the bundle's were {trained.tape.prints}")
    if lacks_book and trained.tape.has_book:
        differences.append("there is no order book, but the bundle was trained with one")
    for key, value in venue or ():
        own = getattr(trained.venue, key)
        if value != own:
            is_plain = isinstance(value, str | int | float | None) and isinstance(
                own, str | int | float | None
            )
            differences.append(f"the venue's {key} " + (f"is {value}, not {own}" if is_plain else "differ"))
    if differences and not allow_mismatch:
        raise InputError(
            f"the bundle does not fit: {'; '.join(differences)}. Retrain, or pass --allow-mismatch"
        )
    for difference in differences:
        warnings.warn(f"the bundle does not fit: {difference}", RuntimeWarning, stacklevel=2)
    return fitted


def instruments_of_bundle(bundle: Bundle) -> list[Instrument]:
    manifest = bundle._manifest
    return [replace(i, name=manifest.symbol_names.get(i.symbol_id)) for i in manifest.settings.instruments()]


def plain_name(name: str | None) -> str:
    """BTC/USDT:USDT, btc-usdt and BTCUSDT are one symbol."""
    return re.sub(r"[^A-Z0-9]", "", (name or "").partition(":")[0].upper())


def _matching_ids(names: Mapping[int, str | None], symbols: Mapping[int, TapeSymbol]) -> list[int]:
    by_name = {plain_name(symbol.name): i for i, symbol in symbols.items() if symbol.name}
    wanted = [plain_name(names[i]) for i in sorted(names)]
    if all(name in by_name for name in wanted) and len(set(wanted)) == len(wanted):
        return [by_name[name] for name in wanted]
    if len(names) == len(symbols):
        return sorted(symbols)
    if set(names) <= set(symbols):
        return sorted(names)
    own = ", ".join(name or str(i) for i, name in names.items())
    listed = ", ".join(symbol.name or str(i) for i, symbol in symbols.items()) or "none"
    raise InputError(f"the bundle does not fit: it trades {own}, but the symbols are {listed}")


def _rule_differences(own: Instrument, symbol: TapeSymbol) -> Iterator[str]:
    if own.name and symbol.name and plain_name(own.name) != plain_name(symbol.name):
        yield f"the symbol is {symbol.name}, but the bundle's is {own.name}"
    if symbol.tick_size and symbol.tick_size != own.tick_size:
        yield f"tick size {symbol.tick_size:g} differs from the bundle's {own.tick_size:g}"
    # A coarser lot makes valid orders, and no lot at all is a choice made in training.
    if (
        symbol.lot_size
        and own.lot_size
        and positive_units(own.lot_size, "lot") % positive_units(symbol.lot_size, "lot")
    ):
        yield f"lot size {symbol.lot_size:g} differs from the bundle's {own.lot_size:g}"
