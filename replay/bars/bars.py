"""The bars of one or more assets, on one calendar."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.bars.turbulence import turbulence
from tapewise.venue.units import DAY_NS, SCALE

Floats: TypeAlias = NDArray[np.float64]

FIELDS = ("open", "high", "low", "close", "volume")


@dataclass(frozen=True, eq=False)
class Bars:
    """Each of FIELDS has one row a bar and one column an asset, with NaN where there is no value."""

    ts_ns: NDArray[np.int64]  # rising. Without dates, row n is day n from 1970
    names: tuple[str | None, ...]  # in ticker order
    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats
    risk: Floats | None = None  # one a row
    risk_column: str | None = None  # where that came from, unless it was computed
    has_dates: bool = True
    price_column: str = "close"
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.ts_ns)

    @property
    def symbol_ids(self) -> list[int]:
        return list(range(1, len(self.names) + 1))

    @property
    def interval_ns(self) -> int:
        """The usual time from one bar to the next."""
        gaps = np.sort(np.diff(self.ts_ns))
        return int(gaps[(len(gaps) - 1) // 2]) if len(gaps) else DAY_NS

    @property
    def dates(self) -> NDArray[Any]:
        """For people: days if all are at midnight, and row numbers if there are no dates."""
        if not self.has_dates:
            return self.ts_ns // DAY_NS
        unit = "us" if (self.ts_ns % DAY_NS).any() else "D"
        return self.ts_ns.astype("datetime64[ns]").astype(f"datetime64[{unit}]")

    @property
    def span(self) -> str:
        ends = (str(date).replace("T", " ").removesuffix(".000000") for date in self.dates[[0, -1]])
        return ("" if self.has_dates else "row ") + " to ".join(ends)

    def described(self, source: str) -> str:
        assets = (
            f" of {len(self.names)} assets" if self.names[1:] else f" of {self.names[0]}" * any(self.names)
        )
        count = f"{len(self):,} bars" if len(self) > 1 else "1 bar"
        return "; ".join([f"{source}: {count}{assets}, {self.span}", *self.notes])

    def fingerprint(self) -> str:
        parts = (self.ts_ns, self.open, self.close, np.empty(0) if self.risk is None else self.risk)
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()

    def rows(self, chosen: slice | NDArray[np.bool_]) -> Self:
        parts = {name: getattr(self, name)[chosen] for name in FIELDS}
        risk = None if self.risk is None else self.risk[chosen]
        return replace(self, ts_ns=self.ts_ns[chosen], risk=risk, **parts)

    def slice(self, start_ns: int | None, end_ns: int | None) -> Self:
        """From `start_ns` to just before `end_ns`."""
        first, end = (None if ns is None else int(self.ts_ns.searchsorted(ns)) for ns in (start_ns, end_ns))
        return self.rows(slice(first, end))

    def with_risk(self) -> Self:
        return self if self.risk is not None else replace(self, risk=turbulence(carried_forward(self.close)))

    def priced(self) -> Self:
        """Without the rows in which nothing has a price."""
        return self.rows(np.count_nonzero(self.close > 0, axis=1) > 0)

    def on_grid(self) -> Self:
        """As a venue can show them: in whole units of 1e-8, and with a price in every row."""
        opens, closes = (np.maximum(np.rint(prices * SCALE), 1) / SCALE for prices in (self.open, self.close))
        return replace(self, open=opens, close=closes).priced()


def carried_forward(closes: Floats) -> Floats:
    """Each asset's latest price, and 0 before its first."""
    rows = np.where(np.isnan(closes), 0, np.arange(len(closes))[:, None])
    latest: Floats = np.nan_to_num(np.take_along_axis(closes, np.maximum.accumulate(rows), axis=0))
    return latest
