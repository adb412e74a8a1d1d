"""A synthetic tape in the image of a bundle's market, so that the gate can run with no private data."""

import math
from dataclasses import replace

import numpy as np

from tapewise.replay.arrays import join
from tapewise.replay.source import TapeSymbol
from tapewise.replay.synth import synthesize
from tapewise.replay.tape import Tape
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import instruments_of_bundle
from tapewise.strategies.formulas.formula_set import FormulaSet
from tapewise.strategies.formulas.warm_up import values_due
from tapewise.venue.events import Events, Kind
from tapewise.venue.instruments import Instrument, plain_name, step_units
from tapewise.venue.units import DAY_NS, SCALE

_WARM_UP_TRADES, _MOST_WARM_UP_TRADES, _TRADES_A_BAR = 1_000, 100_000, 4
_MARGIN = 1.25
_MOST_TRADES_A_STEP, _LONGEST_NS = 40, 20 * 365 * DAY_NS


def stand_in_tape(bundle: Bundle, trades: int, seed: int) -> Tape:
    """Each symbol has the bundle's name, tick and lot, and starts at its first price in training.

    With formulas, a watched symbol is like the first, and sparser trades come first to warm them up.
    """
    parts: list[Events] = []
    manifest, symbols = bundle._manifest, []
    formulas, instruments = manifest.settings.formulas(), instruments_of_bundle(bundle)
    early = _warm_up_trades(formulas) if formulas else 0
    for place, own in enumerate(instruments + _watched(formulas, instruments)):
        model = synthesize(trades=early + trades, seed=seed + place, signal=1.0, book=manifest.tape.has_book)
        price = manifest.first_prices.get(own.symbol_id) or manifest.first_prices[bundle.symbol_ids[0]]
        ratio = price * SCALE / model.trades["price"][0]
        tick, lot = step_units(own.tick_size, "tick_size"), step_units(own.lot_size, "lot_size")
        events = model.events.copy()
        events["price"] = np.rint(events["price"] * ratio / tick).astype(np.int64).clip(1) * tick
        events["qty"] = np.ceil(np.minimum(events["qty"] / ratio, 1e18) / lot).astype(np.int64) * lot
        events["symbol_id"] = own.symbol_id
        _slow_down(events, max(manifest.settings.candle_ns, manifest.settings.decision_interval_ns or 0))
        if formulas:
            start_ns = int(parts[0]["ts_ns"][parts[0]["kind"] == Kind.TRADE.value][early]) if parts else None
            _stretch(
                events,
                int(events["ts_ns"][events["kind"] == Kind.TRADE.value][early]),
                start_ns,
                max(formulas.history_ns.values(), default=0),
            )
        parts.append(events)
        symbols.append(TapeSymbol(own.symbol_id, own.name, own.tick_size, own.lot_size))
    return Tape.from_events(join(parts), symbols, prints=manifest.tape.prints)


def _watched(formulas: FormulaSet | None, traded: list[Instrument]) -> list[Instrument]:
    known = {plain_name(instrument.name) for instrument in traded}
    names = [name for name in formulas.watched if name not in known] if formulas else []
    return [replace(traded[0], symbol_id=i, name=n) for i, n in enumerate(names, traded[-1].symbol_id + 1)]


def _warm_up_trades(formulas: FormulaSet) -> int:
    bars = [back_ns // s.span_ns for s, back_ns in formulas.history_ns.items() if s.span_ns]
    counts = [values_due(each) for each in formulas.market.counted]
    return min(max(_WARM_UP_TRADES, _TRADES_A_BAR * max(bars + counts, default=0)), _MOST_WARM_UP_TRADES)


def _slow_down(events: Events, step_ns: int) -> None:
    """For a policy whose steps are so long that the tape would hold only a few."""
    times, trades = events["ts_ns"] - events["ts_ns"][0], np.count_nonzero(events["kind"] == Kind.TRADE.value)
    factor = min(int(trades) * step_ns // _MOST_TRADES_A_STEP, _LONGEST_NS) // max(int(times[-1]), 1)
    if factor > 1:
        events["ts_ns"] = events["recv_ts_ns"] = events["ts_ns"][0] + factor * times


def _stretch(events: Events, warm_ns: int, moved_to_ns: int | None, needed_ns: int) -> None:
    """Spread the time before `warm_ns` over what is needed, and move that moment."""
    before_ns = np.maximum(warm_ns - events["ts_ns"], 0)
    factor = max(math.ceil(_MARGIN * needed_ns / max(int(before_ns.max()), 1)), 1)
    shift_ns = (moved_to_ns or warm_ns) - warm_ns - (factor - 1) * before_ns
    events["ts_ns"] = np.maximum(events["ts_ns"] + shift_ns, 0)
    events["recv_ts_ns"] = events["ts_ns"]
