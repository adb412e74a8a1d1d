"""A synthetic tape in the image of a bundle's market, so that the gate can run with no private data."""

import numpy as np

from tapewise.replay.arrays import join
from tapewise.replay.source import TapeSymbol
from tapewise.replay.synth import synthesize
from tapewise.replay.tape import Tape
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import instruments_of_bundle
from tapewise.venue.instruments import step_units
from tapewise.venue.units import SCALE


def stand_in_tape(bundle: Bundle, trades: int, seed: int) -> Tape:
    """Each symbol has the bundle's name, tick and lot, and starts at its first price in training."""
    manifest, parts, symbols = bundle._manifest, [], []
    for place, own in enumerate(instruments_of_bundle(bundle)):
        model = synthesize(trades=trades, seed=seed + place, signal=1.0, book=manifest.tape.has_book)
        ratio = manifest.first_prices[own.symbol_id] * SCALE / model.trades["price"][0]
        tick, lot = step_units(own.tick_size, "tick_size"), step_units(own.lot_size, "lot_size")
        events = model.events.copy()
        events["price"] = np.rint(events["price"] * ratio / tick).astype(np.int64).clip(1) * tick
        events["qty"] = np.ceil(np.minimum(events["qty"] / ratio, 1e18) / lot).astype(np.int64) * lot
        events["symbol_id"] = own.symbol_id
        parts.append(events)
        symbols.append(TapeSymbol(own.symbol_id, own.name, own.tick_size, own.lot_size))
    return Tape.from_events(join(parts), symbols, prints=manifest.tape.prints)
