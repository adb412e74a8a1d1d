"""The trading rules that the command line assumes: tick and lot from the tape, the minimum from the venue."""

from collections import Counter

from tapewise.replay.tape import Tape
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
        minimum = profile.min_notional_of(symbol.name)
        instruments.append(Instrument(symbol_id, symbol.tick_size or 1e-8, symbol.lot_size, minimum, name))
    return instruments


def trading_ns(tape: Tape, symbol_id: int) -> int:
    """From the symbol's first trade to its last."""
    return tape._survey[symbol_id].last_ts_ns - tape._survey[symbol_id].first_ts_ns
