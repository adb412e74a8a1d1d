"""A run as polars frames, with prices as floats and times as datetimes."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from tapewise.replay.frames import names_of, times_of
from tapewise.training.evaluation.influence import Influence
from tapewise.training.evaluation.steps import Rollout
from tapewise.venue.messages import SIDE_NAMES, Status
from tapewise.venue.units import SCALE

_KINDS = {0: "taker", 1: "maker", 2: "liquidation"}


def fills_frame(rollout: Rollout, names: Mapping[int, str]) -> pl.DataFrame:
    """Its columns are named as `export` names them."""
    fills = rollout.fills.read()
    columns = {
        "time": times_of(fills["ts_ns"]),
        "symbol": names_of(fills["symbol_id"], names),
        "side": names_of(fills["side"], SIDE_NAMES),
        "price": fills["price"] / SCALE,
        "quantity": fills["qty"] / SCALE,
        "fee": fills["paid"],
        "kind": names_of(np.where(fills["status"] == Status.LIQUIDATION.value, 2, fills["is_maker"]), _KINDS),
        "order_id": fills["order_id"],
    }
    return pl.DataFrame(columns)


def equity_frame(rollout: Rollout, names: Mapping[int, str]) -> pl.DataFrame:
    steps = rollout.steps.read()
    suffixes = [f"_{name}" for name in names.values()] if len(names) > 1 else [""]
    columns = {"time": times_of(steps["ts_ns"]), "equity": steps["equity"]}
    for label, field in (("position", "held"), ("price", "price")):
        columns |= {label + suffix: steps[field][:, place] for place, suffix in enumerate(suffixes)}
    return pl.DataFrame(columns).with_columns(pl.col("^price.*$").replace(0, None))


def importance_frame(influence: Influence | None) -> pl.DataFrame:
    rows = list(influence.losses_pct.items()) if influence else []
    return pl.DataFrame(rows, {"feature": pl.String, "return_lost_pct": pl.Float64}, orient="row")
