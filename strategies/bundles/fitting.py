"""Whether a bundle suits the market and the venue that it is about to meet."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from tapewise.replay.source import Prints, TapeSymbol
from tapewise.replay.tape import Tape
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.sharing import for_symbols
from tapewise.strategies.formulas.on_candles import check_columns
from tapewise.strategies.formulas.sources import watched_ids
from tapewise.venue.errors import InputError
from tapewise.venue.events import Kind
from tapewise.venue.formatting import exact_span
from tapewise.venue.instruments import Instrument, plain_name
from tapewise.venue.profile import VenueProfile
from tapewise.venue.units import SCALE, positive_units


def fit_to_tape(
    bundle: Bundle,
    tape: Tape,
    venue: VenueProfile | None = None,
    allow_mismatch: bool = False,
    only: Collection[int] = (),
) -> Bundle:
    """The bundle under the tape's symbol ids."""
    trained = bundle._manifest
    book_matters = trained.tape.has_book or trained.settings.formulas() is not None
    book_matters |= trained.settings.decide_on == "any"
    lacks_book = book_matters and not tape._survey.has(Kind.LEVEL)
    _check_candles(trained.settings.candle_ns, tape.candle_ns)
    symbols, prices = tape.symbols, {}
    if trained.settings.is_shared:
        prices = {i: tape._survey[i].first_price / SCALE for i in tape._survey.traded}
        symbols = {i: tape.symbols[i] for i in prices}
    columns = tape.candle_columns
    return fit_to_market(
        bundle, symbols, tape.prints, lacks_book, venue, allow_mismatch, prices, columns, only
    )


def _check_candles(trained_ns: int, given_ns: int) -> None:
    """Trades make candles, and short candles make longer ones. Nothing goes the other way."""
    if given_ns and (not trained_ns or trained_ns % given_ns):
        trained_on = f"candles of {exact_span(trained_ns)}" if trained_ns else "single trades"
        raise InputError(
            f"the bundle was trained on {trained_on}, which candles of {exact_span(given_ns)} do not show"
        )


def fit_to_market(
    bundle: Bundle,
    symbols: Mapping[int, TapeSymbol],
    prints: Prints | None,
    lacks_book: bool,
    venue: VenueProfile | None = None,
    allow_mismatch: bool = False,
    first_prices: Mapping[int, float] | None = None,
    candle_columns: Collection[str] = (),
    only: Collection[int] = (),
) -> Bundle:
    """A rule, a name or a kind of print that is not known is no difference. `only` are those to trade."""
    bundle._manifest.check_on_trades()
    formulas = bundle._manifest.settings.formulas()
    watched = (
        watched_ids(formulas, {i: s.name for i, s in symbols.items()}, "this market") if formulas else []
    )
    if formulas:
        check_columns(formulas, candle_columns, "this market")
    if only:
        symbols, watched = {i: symbol for i, symbol in symbols.items() if i in only}, []
    names = bundle._manifest.symbol_names
    if bundle._manifest.settings.is_shared:
        known = set(map(plain_name, names.values()))
        traded = {i: s for i, s in symbols.items() if i not in watched or plain_name(s.name) in known}
        fitted = for_symbols(bundle, traded, first_prices or {})
    else:
        fitted = bundle._renumbered(_matching_ids(names, symbols, watched))
    trained = fitted._manifest
    differences: list[str] = []
    for own in instruments_of_bundle(fitted):
        symbol = symbols[own.symbol_id]
        stated = symbol if trained.checks_steps else TapeSymbol(symbol.symbol_id, symbol.name)
        differences += _rule_differences(own, stated)
    if prints and trained.tape.prints and prints != trained.tape.prints:
        differences.append(f"the prints are {prints}, but the bundle's were {trained.tape.prints}")
    if lacks_book and trained.tape.has_book:
        differences.append("there is no order book, but the bundle was trained with one")
    if (
        formulas
        and not (lacks_book or trained.tape.has_book)
        and any(map(formulas.quote_users, formulas.market.symbols))
    ):
        differences.append(
            "there is an order book, but the formulas were trained on quotes guessed from trades"
        )
    if trained.settings.decide_on == "any" and not (lacks_book or trained.tape.has_book):
        differences.append(
            "there is an order book, whose updates would prompt decisions that training lacked"
        )
    return on_venue(fitted, venue, differences, allow_mismatch)


def on_venue(bundle: Bundle, venue: VenueProfile | None, found: list[str], allow_mismatch: bool) -> Bundle:
    """`found` is how the market differs from training's."""
    if venue:
        moved, differences = bundle._manifest.on_venue(venue)
        bundle, found = (
            bundle if moved is bundle._manifest else Bundle(moved, bundle._arrays),
            found + differences,
        )
    if found and not allow_mismatch:
        raise InputError(f"the bundle does not fit: {'; '.join(found)}. Retrain, or pass --allow-mismatch")
    for difference in found:
        warnings.warn(f"the bundle does not fit: {difference}", RuntimeWarning, stacklevel=3)
    return bundle


def instruments_of_bundle(bundle: Bundle) -> list[Instrument]:
    manifest = bundle._manifest
    return [replace(i, name=manifest.symbol_names.get(i.symbol_id)) for i in manifest.settings.instruments()]


def _matching_ids(
    names: Mapping[int, str | None], symbols: Mapping[int, TapeSymbol], watched: list[int]
) -> list[int]:
    by_name = {plain_name(symbol.name): i for i, symbol in symbols.items() if symbol.name}
    wanted = [plain_name(names[i]) for i in sorted(names)]
    if all(name in by_name for name in wanted) and len(set(wanted)) == len(wanted):
        return [by_name[name] for name in wanted]
    for candidates in (symbols.keys() - watched, symbols.keys()):
        if len(names) == len(candidates):
            return sorted(candidates)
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
