"""Bars and histories as frames."""

from typing import Any

import numpy as np
import polars as pl

from tapewise.replay.bars.bars import FIELDS, Bars


def frame_like(given: Any, columns: dict[str, Any]) -> Any:
    """A pandas frame for one who gave pandas, and else a polars one."""
    if not hasattr(given, "iloc"):
        return pl.DataFrame(columns, nan_to_null=True)
    import pandas

    return pandas.DataFrame(columns)


def bars_frame(bars: Bars) -> Any:
    """One row for each date and asset with a price."""
    rows, assets = np.nonzero(~np.isnan(bars.close))
    columns = {"date": bars.dates[rows], "tic": pl.Series(bars.names, dtype=pl.String).gather(assets)}
    columns |= {name: getattr(bars, name)[rows, assets] for name in FIELDS}
    if bars.risk is not None:
        columns[bars.risk_column or "turbulence"] = bars.risk[rows]
    return frame_like(None, columns)
