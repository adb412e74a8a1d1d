"""Finding the time or the symbol of a tape that a person has typed."""

import re

import polars as pl

from tapewise.replay.importing.symbols import identity
from tapewise.replay.tables.times import TimeReader
from tapewise.replay.tape import Tape
from tapewise.venue.errors import InputError
from tapewise.venue.units import duration_ns


def find_time(tape: Tape, text: str, flag: str) -> int:
    """From a date and time, a count since 1970, +10m after the first event, or -1d before the last."""
    if text.startswith("+"):
        first = next(tape.batches(), tape.funding)
        is_zero = re.fullmatch(r"\+0+[a-z]*", text)
        return int(first["ts_ns"][:1].sum()) + (0 if is_zero else duration_ns(text[1:], flag))
    if text.startswith("-") and text[-1].isalpha():
        return int(tape.info()["last_ts_ns"] or 0) - duration_ns(text[1:], flag)
    try:
        time_ns = TimeReader().read(pl.Series([text]))[0]
    except InputError:
        time_ns = None
    if time_ns is None:
        raise InputError(
            f"{flag} must be a time such as 2024-01-31T13:45, +10m into the tape, or -1d from its end, "
            f"not {text!r}"
        )
    return int(time_ns)


def find_symbol(tape: Tape, text: str) -> int:
    for symbol in tape.symbols.values():
        if identity(text) in (identity(symbol.name or ""), str(symbol.symbol_id)):
            return symbol.symbol_id
    known = ", ".join(symbol.name or str(symbol.symbol_id) for symbol in tape.symbols.values())
    raise InputError(f"the tape has no symbol {text!r}; it has {known}")
