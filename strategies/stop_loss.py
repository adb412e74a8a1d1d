"""The setting `stop_loss_pct`."""

from typing import Annotated

from pydantic import Field

from tapewise.strategies.engine.stop_loss import StopLoss
from tapewise.venue.instruments import Instrument, step_units

StopLossPct = Annotated[float, Field(gt=0, lt=100)]


def write_stop_loss(stop: StopLoss, pct: float | None, rules: Instrument, is_spot: bool) -> None:
    stop.symbol_id, stop.share, stop.is_spot = rules.symbol_id, (pct or 0.0) / 100, is_spot
    stop.tick, stop.lot = step_units(rules.tick_size, "tick_size"), step_units(rules.lot_size, "lot_size")
    stop.min_notional = rules.min_notional or 0.0
