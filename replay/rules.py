"""The trading rules that the command line assumes: tick and lot from the tape, the minimum from the venue."""

from collections import Counter
from dataclasses import replace

from tapewise.replay.tape import Tape, TapeSymbol
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument
from tapewise.venue.profile import VenueProfile


def instruments_of(tape: Tape, profile: VenueProfile) -> list[Instrument]:
    """By rising id, each with a name of its own."""
    if not tape.symbols:
        raise InputError("the tape has no trades")
    uses = Counter(symbol.name for symbol in tape.symbols.values())
    instruments = []
    for symbol_id, symbol in sorted(tape.symbols.items()):
        name = symbol.name or str(symbol_id)
        if symbol.name and uses[name] > 1:
            name = f"{name}#{symbol_id}"
        instruments.append(replace(rules_of(symbol, profile), name=name))
    return instruments


def rules_of(symbol: TapeSymbol, profile: VenueProfile) -> Instrument:
    # The presets' minimums are in dollars, which mean nothing for a pair quoted in a coin.
    minimum = profile.min_notional_for(symbol.name) if "USD" in (symbol.name or "USD").upper() else None
    lot = symbol.lot_size or (1.0 if profile.holds_shares else None)  # there, no lot means whole shares
    return Instrument(symbol.symbol_id, symbol.tick_size or 1e-8, lot, minimum, symbol.name)


def trading_ns(tape: Tape, symbol_id: int) -> int:
    """From the symbol's first trade to its last."""
    return tape._survey[symbol_id].last_ts_ns - tape._survey[symbol_id].first_ts_ns
