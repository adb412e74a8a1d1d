"""Which column is which where no name says so: with no header, or with tickers under an unusual one."""

import re
from itertools import permutations

import numpy as np
import polars as pl

from tapewise.replay.bars.cells import date_cells
from tapewise.replay.bars.columns import KNOWN, ROLES, Sheet, plain
from tapewise.replay.tables.numbers import as_text, decimal_mark, to_floats
from tapewise.replay.tables.table import Table
from tapewise.replay.tables.times import TimeReader

_SAMPLE_ROWS, _ORDERLY_SHARE = 1_000, 0.9
_OF_TICKERS = re.compile(
    r"ticker|symbol|instrument|instid|secid|isin|permno|pair$|(ts|stock|security)code|^code$"
)
_SPARSE = 0.6  # with so few dates for its rows, a table is of several assets


def candle_labels(table: Table) -> list[str] | None:
    """A ticker, a date and a clock may come first. Then come a close, or four prices and maybe a volume."""
    rest = [table.head[name].head(_SAMPLE_ROWS) for name in table.columns]
    labels: list[str] = []
    for label, fits in (
        ("tic", _are_words),
        ("date", _are_times),
        ("time", _are_clocks),
        ("tic", _are_words),
    ):
        if rest and label not in labels and fits(rest[0]):
            labels, rest = [*labels, label], rest[1:]
    if "date" not in labels or not rest:
        return None
    mark = decimal_mark(rest)
    numbers = [to_floats(cells, mark).to_numpy() for cells in rest]
    if len(rest) == 1:
        return [*labels, "close"] if (numbers[0] > 0).any() else None
    if not (order := _order_of_prices(numbers[:4])):
        return None
    high, low = numbers[order.index("high")], numbers[order.index("low")]
    # Kraken's mean price, or an adjusted close, may stand before the volume.
    is_price = len(rest) > 5 and ((numbers[4] <= high) & (numbers[4] >= low / 2)).mean() >= _ORDERLY_SHARE
    return [*labels, *order, *[""] * int(is_price), "volume", *[""] * len(rest)][: len(table.columns)]


def place_of_tickers(sheet: Sheet) -> int | None:
    """Of a column with no usual name: by a part of its name, or as it tells apart the rows of one date."""
    if sheet.tickers() or sheet.find(ROLES["tic"]):
        return None
    free = {at: c for at, c in enumerate(sheet.columns) if plain(c.label) not in KNOWN and c.cells.count()}
    for place, column in free.items():
        if _OF_TICKERS.search(plain(column.label)) and not column.cells.dtype.is_float():
            return place
    if (dates := date_cells(sheet)) is None or dates.n_unique() > _SPARSE * len(dates):
        return None
    texts = {place: as_text(column.cells) for place, column in free.items()}
    for place in sorted(texts, key=lambda place: texts[place].n_unique()):
        pairs = pl.DataFrame({"date": dates, "ticker": texts[place]})
        if texts[place].n_unique() <= len(dates) / 2 and pairs.n_unique() >= _ORDERLY_SHARE * len(dates):
            return place
    return None


def _order_of_prices(numbers: list[np.typing.NDArray[np.float64]]) -> list[str] | None:
    """The usual order is tried first. In every known one, the open stands before the close."""
    if len(numbers) < 4:
        return None
    prices = np.array(numbers)
    highest, lowest = prices.max(axis=0), prices.min(axis=0)
    for high, low in ((1, 2), *permutations(range(4), 2)):
        is_orderly = (prices[high] == highest) & (prices[low] == lowest) & (highest < 3 * lowest)
        if is_orderly.mean() >= _ORDERLY_SHARE:
            others = iter(("open", "close"))
            return [{high: "high", low: "low"}.get(place) or next(others) for place in range(4)]
    return None


def _are_words(cells: pl.Series) -> bool:
    return bool(as_text(cells).str.contains(r"^\s*\^?[A-Za-z][\w./:=-]*\s*$").all()) and not _are_times(cells)


def _are_times(cells: pl.Series) -> bool:
    first, second = (TimeReader(date_order=order).read(cells) for order in ("dmy", "mdy"))
    return 2 * first.fill_null(second).count() > len(cells)


def _are_clocks(cells: pl.Series) -> bool:
    return bool(as_text(cells).str.contains(r"^\s*\d\d?:\d\d").all())
