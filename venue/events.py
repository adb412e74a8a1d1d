"""Market events as array rows: the one form that tapes, the bus and the engine share."""

from enum import IntEnum
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray


class Kind(IntEnum):
    TRADE = 0  # side 0: taker buy, 1: taker sell
    LEVEL = 1  # side 0: bid, 1: ask; qty is the level's new size, and 0 removes it
    CLEAR = 2  # empties the book: a snapshot is one CLEAR, then its levels
    MARK = 3  # price is the venue's mark price


EVENT = np.dtype(
    [
        ("ts_ns", "<i8"),
        ("recv_ts_ns", "<i8"),
        ("price", "<i8"),  # units of 1e-8
        ("qty", "<i8"),  # units of 1e-8
        ("id", "<i8"),  # a trade's id or a book update's sequence number; 0 if unknown
        ("symbol_id", "<u4"),
        ("kind", "u1"),
        ("side", "u1"),
        ("more", "u1"),  # 1 if the next row belongs to the same book update
        ("instrument", "u1"),
    ],
    align=True,
)
Events: TypeAlias = NDArray[np.void]
# As a row's `instrument`. Such a trade lies inside a candle, where nobody can decide. Such a mark is no
# price, but the value of one of a candle's extra columns.
IN_CANDLE = 128
CLOSE_LEAD_NS = 1_000_000  # a candle prints its close this long before its end, which is a whole second

# One funding settlement of one symbol. A positive rate means that longs pay.
FUNDING = np.dtype([("ts_ns", "<i8"), ("symbol_id", "<i8"), ("rate", "<f8")])
