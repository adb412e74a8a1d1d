"""A tape's features as a frame."""

from dataclasses import replace

import numpy as np
import polars as pl

from tapewise.replay.tape import Tape, TapeLike
from tapewise.strategies.formulas.files import Features, read_features
from tapewise.strategies.formulas.table import FormulaTable, Tabulator
from tapewise.strategies.settings import (
    Duration,
    ObservationSettings,
    PolicySettings,
    SymbolSettings,
    funding_of,
)
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import plain_name
from tapewise.venue.stack import VenueStack

_ROWS_IN_CACHE = 1_024


def compute_features(
    tape: TapeLike,
    features: Features,
    *,
    decision_interval: Duration | None = None,
    decide_every: int | None = None,
    symbol: str | int | None = None,
    venue: VenueStack | None = None,
) -> pl.DataFrame:
    """`ts_ns` and a column a feature, with a row a decision: what a policy that holds nothing would see.

    It includes the rows before the windows have filled, in which a policy waits. `symbol` is a name or an id,
    by default the first that the formulas do not watch. `venue` gives the funding, until the tape's own.
    """
    opened = Tape.open(tape)
    settings = settings_for(
        opened, read_formulas(features)[0], decision_interval, decide_every, symbol, venue
    )
    return frame_of(opened, settings, table_for(opened, settings))


def read_formulas(given: Features) -> tuple[dict[str, str], str | None]:
    """The features and the reward."""
    features, reward = read_features(given)
    if not isinstance(features, dict):
        raise InputError(f"'{features}' is built in, and is not made of formulas: an env gives its values")
    return features, reward


def settings_for(
    tape: Tape,
    formulas: dict[str, str],
    decision_interval: Duration | None,
    decide_every: int | None,
    symbol: str | int | None,
    venue: VenueStack | None,
) -> PolicySettings:
    """The symbol's come first. Formulas that compare symbols have the others too."""
    own = SymbolSettings(observation=ObservationSettings.checked(features=formulas))
    parsed = PolicySettings.checked({0: own}).formulas()
    assert parsed
    symbol_id = _symbol_id(tape, symbol, parsed.watched)
    others = [i for i in tape._survey.traded if plain_name(tape.symbols[i].name) not in parsed.watched]
    ids = [symbol_id, *others * parsed.compares_symbols]
    terms = (funding_of(venue.profile) if venue else {}) | {"is_shared": len(set(ids)) > 1}
    cadence = decide_every, decision_interval
    return PolicySettings.checked(
        dict.fromkeys(ids, own), len(set(ids)) > 1, *cadence, candle_ns=tape.candle_ns, **terms
    )


def table_for(tape: Tape, settings: PolicySettings) -> FormulaTable:
    events, names = tape.events, {i: symbol.name for i, symbol in tape.symbols.items()}
    table = Tabulator(settings, tape._survey, tape.funding, names, tape.candle_columns).table_of(events)
    by_symbol = np.split(table.rows, len(settings.symbols), axis=1)
    return replace(table, rows=by_symbol[settings.symbol_ids.index(next(iter(settings.symbols)))])


def frame_of(tape: Tape, settings: PolicySettings, table: FormulaTable) -> pl.DataFrame:
    names = next(iter(settings.symbols.values())).observation.names
    columns = np.empty((len(names), len(table.rows)), np.float32)
    for start in range(0, len(table.rows), _ROWS_IN_CACHE):
        part = slice(start, start + _ROWS_IN_CACHE)
        columns[:, part] = table.rows[part, : len(names)].T
    frame = pl.DataFrame(dict(zip(names, columns, strict=True)))
    return frame.insert_column(0, pl.Series("ts_ns", np.take(tape.events["ts_ns"], table.places)))


def _symbol_id(tape: Tape, symbol: str | int | None, watched: list[str]) -> int:
    names = {i: plain_name(each.name) for i, each in sorted(tape.symbols.items())}
    if not names:
        raise InputError("the tape has no trades")
    if symbol is None:
        return min(names, key=lambda i: names[i] in watched)
    for symbol_id, name in names.items():
        if plain_name(str(symbol)) in (name or None, str(symbol_id)):
            return symbol_id
    listed = ", ".join(each.name or str(i) for i, each in tape.symbols.items())
    raise InputError(f"the tape has no symbol {symbol!r}; it has {listed}")
