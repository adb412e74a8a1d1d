"""Tables of trades."""

from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.arrays import where
from tapewise.replay.importing.amounts import Floats, note_contracts
from tapewise.replay.importing.cells import Cells
from tapewise.replay.importing.intake import UNKNOWN_SIDE
from tapewise.replay.source import Ints
from tapewise.replay.tables.table import quoted

_BUY, _SELL, _UNREADABLE = 0, 1, 3
_TRUE, _FALSE = (
    ("true", "t", "1", "yes", "y", "wahr", "vrai"),
    ("false", "f", "0", "no", "n", "falsch", "faux"),
)
_BUYS, _SELLS = ("buy", "b", "buyer", "bought", "1", "+1"), ("sell", "s", "seller", "sold", "-1", "\u22121")
_NO_SIDE = ("", "unknown", "none", "null", "nan", "n/a", "na", "no_aggressor")
# The words for a taker's buy and for a taker's sell, in each kind of column.
_SIDE_WORDS = {
    "side": (_BUYS, _SELLS),
    "buyer_is_maker": (_FALSE, _TRUE),
    "taker_is_buyer": (_TRUE, _FALSE),
    "maker_side": (_SELLS, _BUYS),
}
_OFF_BOOK_PRINTS = {"insurance_fund": "insurance-fund", "adl": "auto-deleveraging"}


def read_trades(table: Cells) -> None:
    role = next((role for role in _SIDE_WORDS if role in table), None)
    sides = _Sides(role) if role else None
    is_signed = None
    for cells in table:
        trades = cells.events()
        prices, sizes = cells.numbers("price"), cells.numbers("qty")
        if is_signed is None:  # some venues give a sell as a negative size; a stray one is an error
            is_signed = bool((sizes < 0).mean() > 0.05)
        if sides:
            trades["side"] = sides.read(cells)
            sizes = np.where(is_signed & (trades["side"] == _SELL), np.abs(sizes), sizes)
        elif is_signed:
            cells.intake.notes.say("a negative quantity is read as a taker's sell")
            trades["side"], sizes = sizes < 0, np.abs(sizes)
        else:
            trades["side"] = UNKNOWN_SIDE
        trades["price"] = cells.price_units("price", prices)
        trades["qty"] = _quantities(cells, sizes, prices)
        cells.intake.add_trades(where(trades, _met_the_book(cells) & cells.good), cells.layout.prints)
    if sides:
        table.intake.notes.say(sides.meaning())


def _quantities(cells: Cells, sizes: Floats, prices: Floats) -> Ints:
    options = cells.intake.options
    if options.inverse or options.contract_size:
        return cells.qty_units("qty", sizes, prices)
    if "base_qty" in cells:
        coins = cells.numbers("base_qty")
    elif "home_notional" in cells and "foreign_notional" in cells:
        # One is in coins and the other in dollars. Which is which differs by venue and by contract.
        home, foreign = cells.numbers("home_notional"), cells.numbers("foreign_notional")
        coins = np.where((prices >= 1) == (home <= foreign), home, foreign)
        coins = np.where(np.isclose(coins, sizes, rtol=1e-9, atol=0), sizes, coins.round(8))
    else:
        return cells.qty_units("qty", sizes, prices)
    if (coins != sizes).any():
        note_contracts(sizes, "contracts", cells.intake)
    return cells.qty_units("qty", coins, None)


def _met_the_book(cells: Cells) -> NDArray[np.bool_]:
    met = np.ones(len(cells.good), np.bool_)
    if "print_type" in cells:
        words, index = cells.words("print_type")
        for word, kind in _OFF_BOOK_PRINTS.items():
            is_such = np.array([each == word for each in words])[index]
            cells.intake.notes.count(
                f"left out {{}} {kind} print{{s}}, which never met the book", is_such.sum()
            )
            met &= ~is_such
    return met


class _Sides:
    def __init__(self, role: str) -> None:
        self._role = role
        self._seen: dict[int, str] = {}

    def read(self, cells: Cells) -> NDArray[np.uint8]:
        spelled, index = cells.words(self._role)
        words = [normalize("NFKC", word).removesuffix(".0").rstrip(".") for word in spelled]
        given = cells.intake.options.taker_buy
        buy_word = None if given is None else str(given).strip().lower()
        meanings = [self._meaning_of(word, buy_word) for word in words]
        sides = np.array(meanings, np.uint8)[index]
        remedy = "Say which value is a taker's buy with --taker-buy VALUE"
        cells.refuse(self._role, sides == _UNREADABLE, f"does not say which side took. {remedy}")
        return sides

    def meaning(self) -> str:
        seen = [(self._seen[side], name) for side, name in enumerate(("buy", "sell")) if side in self._seen]
        told = ", ".join(f"{quoted(word)} is a taker's {name}" for word, name in seen)
        return f"{self._role}: {told or 'no row gives one'}"

    def _meaning_of(self, word: str, buy_word: str | None) -> int:
        buys, sells = _SIDE_WORDS[self._role]
        if buy_word is not None:  # then the first other word is the sell, and a third is an error
            buys, sells = (buy_word,), (self._seen.get(_SELL, word),)
        if word in _NO_SIDE:
            return UNKNOWN_SIDE
        side = _BUY if word in buys else _SELL if word in sells else _UNREADABLE
        self._seen.setdefault(side, word)
        return side
