"""A quick pass over a tape, for what must be known before it is streamed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from tapewise.venue.events import Events, Kind


@dataclass
class Extent:
    """Of one symbol's trades."""

    trades: int = 0
    quantity: float = 0.0
    first_price: int = 0
    first_ts_ns: int = 0
    last_ts_ns: int = 0
    end: int = 0  # the row just past the last
    kinds: set[int] = field(default_factory=set)  # of all its events


@dataclass(frozen=True)
class Survey:
    extents: Mapping[int, Extent]  # by symbol id
    rows: int

    @classmethod
    def of(cls, batches: Iterable[Events]) -> "Survey":
        extents, offset = defaultdict[int, Extent](Extent), 0
        for batch in batches:
            keys = batch["symbol_id"].astype(np.int64) << 8 | batch["kind"]
            order = np.argsort(keys, kind="stable")
            for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
                first, last = batch[rows[0]], batch[rows[-1]]
                extent = extents[int(first["symbol_id"])]
                extent.kinds.add(int(first["kind"]))
                if first["kind"] == Kind.TRADE.value:
                    if not extent.trades:
                        extent.first_price, extent.first_ts_ns = int(first["price"]), int(first["ts_ns"])
                    extent.trades += len(rows)
                    extent.quantity += float(batch["qty"][rows].sum(dtype=np.float64))
                    extent.last_ts_ns, extent.end = int(last["ts_ns"]), offset + int(rows[-1]) + 1
            offset += len(batch)
        return cls(dict(sorted(extents.items())), offset)

    @classmethod
    def joined(cls, surveys: Iterable["Survey"]) -> "Survey":
        """Of their tapes, end to end."""
        extents, offset = defaultdict[int, Extent](Extent), 0
        for survey in surveys:
            for symbol_id, own in survey.extents.items():
                extent = extents[symbol_id]
                extent.kinds |= own.kinds
                if not extent.trades:
                    extent.first_price, extent.first_ts_ns = own.first_price, own.first_ts_ns
                if own.trades:
                    extent.trades, extent.quantity = (
                        extent.trades + own.trades,
                        extent.quantity + own.quantity,
                    )
                    extent.last_ts_ns, extent.end = own.last_ts_ns, offset + own.end
            offset += survey.rows
        return cls(dict(sorted(extents.items())), offset)

    @property
    def span_ns(self) -> tuple[int, int]:
        """The times of the first and the last trade, which there must be."""
        return min(self[i].first_ts_ns for i in self.traded), max(self[i].last_ts_ns for i in self.traded)

    @property
    def traded(self) -> list[int]:
        return [symbol_id for symbol_id, extent in self.extents.items() if extent.trades]

    def has(self, kind: Kind, *symbol_ids: int) -> bool:
        """With no ids, of any symbol."""
        return any(kind in self[symbol_id].kinds for symbol_id in symbol_ids or self.extents)

    def __getitem__(self, symbol_id: int) -> Extent:
        return self.extents.get(symbol_id) or Extent()
