"""Which column of a table of bars is which."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from tapewise.replay.tables.table import quoted
from tapewise.venue.errors import InputError

# Each role's names, the best first. Those in other languages are Stooq's and Investing.com's.
_NAMES = {
    "date": "date datetime timestamp tradedate opentime gmttime localtime data time starttime unix ts tsns",
    "clock": "time czas",
    "tic": "tic ticker tickers symbol symbols stock name",
    "open": "open openprice openingprice otwarcie eröffn apertura abertura ouv",
    "high": "high highprice najwyzszy",
    "low": "low lowprice najnizszy",
    "close": "close closelast closeprice closingprice zamkniecie",
    "last": "last lastprice zuletzt último ultimo dernier price",
    "adjusted": "adjclose adjustedclose adjcp closeadj",
    "volume": "volume vol wolumen basevolume",
    "split": "splitcoefficient stocksplits splitfactor splitratio split splits",
    "dividend": "dividendamount dividends dividend divcash exdividend",
}
ROLES = {role: names.split() for role, names in _NAMES.items()}
KNOWN = {name for names in ROLES.values() for name in names}
PRICE_NAMES = [*ROLES["close"], *ROLES["adjusted"], *ROLES["last"]]
_VALUES = {*PRICE_NAMES, *(name for role in ("open", "high", "low", "volume") for name in ROLES[role])}
_PAIR = re.compile(r"\('(.*)', '(.*)'\)")  # how pandas writes a column of two levels as one


class Column(NamedTuple):
    label: str
    ticker: str | None  # where assets stand side by side
    cells: pl.Series


@dataclass(frozen=True)
class Sheet:
    name: str
    columns: list[Column]
    fault: Callable[[int, str], InputError]  # of a row, by its index

    def find(self, names: Iterable[str], ticker: str | None = None) -> Column | None:
        for name in names:
            found = [c for c in self.columns if plain(c.label) == plain(name) and c.ticker == ticker]
            if any(not other.cells.equals(found[0].cells) for other in found[1:]):
                raise InputError(
                    f"{self.name} has {len(found)} different columns called {quoted(found[0].label)}: "
                    "rename all but one, or put a line of tickers under the header"
                )
            if found:
                return found[0]
        return None

    def tickers(self) -> list[str | None]:
        """Of assets side by side."""
        return list(dict.fromkeys(c.ticker for c in self.columns if c.ticker and plain(c.label) in _VALUES))

    def labels(self) -> str:
        labels = list(dict.fromkeys(column.label for column in self.columns if column.label))
        return ", ".join(map(quoted, labels[:20])) + ", ..." * (len(labels) > 20)


def plain(label: str) -> str:
    """`<CLOSE>`, `Close*`, `4. close` and `Close (USD)` are one name."""
    return re.sub(r"^\d+\. |(?<=\w) ?[(\[].*[)\]]|[\W_]", "", label.strip().lower())


def labelled(head: Sequence[Sequence[str]], cells: Sequence[pl.Series]) -> list[Column]:
    """`head` is the lines of names, one of them perhaps of tickers, and the last is the default header."""
    pairs = [_PAIR.fullmatch(label) for label in head[-1]]
    if any(pairs):
        levels = [pair.groups() if pair else (label, "") for pair, label in zip(pairs, head[-1], strict=True)]
        head = list(zip(*levels, strict=True))
    rows = [[*row, *[""] * len(cells)][: len(cells)] for row in head]
    labels = max(reversed(rows), key=lambda row: sum(plain(cell) in _VALUES for cell in row))
    tickers = next((row for row in rows if row is not labels and _are_tickers(row, labels)), None)
    columns = []
    for place, own in enumerate(cells):
        label, ticker = labels[place], tickers[place] if tickers else ""
        if tickers and (plain(ticker) in ("ticker", "symbols", "date") or (place, label) == (0, "Price")):
            label, ticker = "date", ""  # yfinance heads its dates with the names of the two header lines
        columns.append(Column(label.strip(), ticker.strip() or None, own))
    return columns


def _are_tickers(row: Sequence[str], labels: Sequence[str]) -> bool:
    is_title = [plain(cell) in ROLES["tic"] for cell in row]
    places = [at for at, label in enumerate(labels) if at and plain(label) in _VALUES and not is_title[at]]
    tickers = [row[place] for place in places]
    if not (tickers and all(map(plain, tickers))):
        return False
    labels_repeat = len({plain(labels[place]) for place in places}) < len(places)
    return labels_repeat or (len(set(tickers)) == 1 and (any(is_title) or not plain(row[0])))
