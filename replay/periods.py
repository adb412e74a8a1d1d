"""Several tapes of one market, as periods with gaps between them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise

import numpy as np

from tapewise.replay.source import Reader, TapeSymbol
from tapewise.replay.survey import Survey
from tapewise.replay.tape import Tape
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events, Kind
from tapewise.venue.formatting import moment
from tapewise.venue.instruments import plain_name
from tapewise.venue.units import SECOND_NS

# A gap is longer than both: a minute, and so many of the usual pauses between two trades.
_LEAST_GAP_NS, _LEAST_GAP_TRADES = 60 * SECOND_NS, 100


def periods_of(named: Sequence[tuple[str, Tape]]) -> list[Tape]:
    """In order of time, under the first one's symbol ids. Tapes that follow on without a gap become one."""
    for name, tape in named:
        if not tape._survey.traded:
            raise InputError(f"{name if named[1:] else 'the tape'} has no trades")
    if len(named) == 1:
        return [named[0][1]]
    ordered = sorted(named, key=lambda each: each[1]._survey.span_ns)
    _check_alike(ordered)
    symbols = _shared_symbols([tape for _, tape in ordered])
    first, *others = (_under(symbols, tape) for _, tape in ordered)
    groups = [[first]]
    for tape in others:
        before = groups[-1][-1]._survey
        usual_ns = (before.span_ns[1] - before.span_ns[0]) / sum(e.trades for e in before.extents.values())
        if tape._survey.span_ns[0] - before.span_ns[1] > max(_LEAST_GAP_NS, _LEAST_GAP_TRADES * usual_ns):
            groups.append([])
        groups[-1].append(tape)
    return [end_to_end(group) for group in groups]


def end_to_end(tapes: Sequence[Tape]) -> Tape:
    """They must have the same symbols."""
    if len(tapes) == 1:
        return tapes[0]
    whole = tapes[0]._part(
        read=partial(_chained, [tape.batches for tape in tapes]),
        symbols=dict(tapes[0].symbols),
        funding=np.unique(np.concatenate([tape.funding for tape in tapes])),
        prints=next((tape.prints for tape in tapes if tape.prints), None),
    )
    whole.__dict__["_survey"] = Survey.joined([tape._survey for tape in tapes])
    return whole


def _check_alike(named: Sequence[tuple[str, Tape]]) -> None:
    for (name, tape), (later_name, later) in pairwise(named):
        if later._survey.span_ns[0] < tape._survey.span_ns[1]:
            raise InputError(
                f"{name} and {later_name} overlap from {moment(later._survey.span_ns[0])}. "
                "For several symbols at one time, make one tape of them with `tapewise tape import`"
            )
        if tape._survey.has(Kind.LEVEL) != later._survey.has(Kind.LEVEL):
            raise InputError(f"of {name} and {later_name}, only one has an order book")
        if (tape.candle_ns, set(tape.candle_columns)) != (later.candle_ns, set(later.candle_columns)):
            raise InputError(f"{name} and {later_name} must both be of trades, or of like candles")
        if _names(tape) != _names(later):
            listed = [", ".join(sorted(_names(each))) for each in (tape, later)]
            raise InputError(f"{name} has the symbols {listed[0]}, but {later_name} has {listed[1]}")
    if len(kinds := {tape.prints: name for name, tape in named if tape.prints}) > 1:
        raise InputError(
            f"the prints of {kinds['raw']} are raw, but those of {kinds['aggregated']} are aggregated"
        )


def _names(tape: Tape) -> set[str]:
    return set(map(_key, tape.symbols.values()))


def _key(symbol: TapeSymbol) -> str:
    return plain_name(symbol.name) or str(symbol.symbol_id)


def _shared_symbols(tapes: Sequence[Tape]) -> dict[int, TapeSymbol]:
    """A tick or a lot that was inferred from few prints may be too coarse, so the finest holds."""
    shared = {}
    for symbol_id, symbol in tapes[0].symbols.items():
        alike = [each for tape in tapes for each in tape.symbols.values() if _key(each) == _key(symbol)]
        tick = min((each.tick_size for each in alike if each.tick_size), default=None)
        lot = min((each.lot_size for each in alike if each.lot_size), default=None)
        shared[symbol_id] = replace(symbol, tick_size=tick, lot_size=lot)
    return shared


def _under(symbols: Mapping[int, TapeSymbol], tape: Tape) -> Tape:
    wanted = {_key(symbol): i for i, symbol in symbols.items()}
    ids, funding = {i: wanted[_key(symbol)] for i, symbol in tape.symbols.items()}, tape.funding.copy()
    funding["symbol_id"] = [ids.get(i, i) for i in funding["symbol_id"].tolist()]
    renumbered = tape._part(
        read=partial(_renumbered, tape.batches, ids), symbols=dict(symbols), funding=funding
    )
    extents = {ids[i]: extent for i, extent in tape._survey.extents.items()}
    renumbered.__dict__["_survey"] = replace(tape._survey, extents=dict(sorted(extents.items())))
    return renumbered


def _renumbered(read: Reader, ids: Mapping[int, int]) -> Iterator[Events]:
    changes = {old: new for old, new in ids.items() if old != new}
    for batch in read():
        rows = batch.copy() if changes else batch
        for old, new in changes.items():
            rows["symbol_id"][batch["symbol_id"] == old] = new
        yield rows


def _chained(readers: Sequence[Reader]) -> Iterator[Events]:
    return chain.from_iterable(read() for read in readers)
