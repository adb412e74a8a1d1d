"""Each strategy's part of the account's fills and money. No two share a symbol, so the symbol tells."""

import hashlib
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tapewise.venue.messages import Report, is_fill

NO_FILLS_DIGEST = hashlib.sha256().digest()
_FILL = struct.Struct("<5q")


@dataclass
class StrategyTotals:
    name: str
    opening_wallet: float
    fills: int = 0
    fills_digest: bytes = NO_FILLS_DIGEST
    realized: float = 0.0  # less fees and funding

    def figures(self, unrealized: float) -> dict[str, Any]:
        return {
            "fills": self.fills,
            "fills_digest": self.fills_digest.hex(),
            "pnl": self.realized + unrealized,
        }


class Attribution:
    def __init__(self) -> None:
        self.by_name: dict[str, StrategyTotals] = {}
        self.by_symbol: dict[int, StrategyTotals] = {}
        self.is_shared = False  # by several strategies
        self._realized = 0.0

    def assign(self, totals: StrategyTotals, symbol_ids: Iterable[int]) -> None:
        self.by_symbol = {i: own for i, own in self.by_symbol.items() if own.name != totals.name}
        self.by_symbol |= dict.fromkeys(symbol_ids, totals)
        self.by_name[totals.name] = totals
        trading = {own.name: own.realized for own in self.by_symbol.values()}
        self.is_shared, self._realized = len(trading) > 1, sum(trading.values())

    def add(self, report: Report, realized: float) -> StrategyTotals | None:
        """Of a fill or of funding. Return the totals that have changed."""
        if own := self.by_symbol.get(report.symbol_id):
            own.realized += (change := realized - report.paid)
            self._realized += change
            if report.qty and is_fill(report):
                own.fills += 1
                own.fills_digest = chain_fill(own.fills_digest, report)
        return own

    def wallet_of(self, symbol_id: int, wallet: float) -> float:
        """Without the others' gains and losses: a policy observes its wallet, and was trained alone."""
        own = self.by_symbol.get(symbol_id) if self.is_shared else None
        return wallet - (self._realized - own.realized) if own else wallet

    def for_its_strategy(self, report: Report) -> Report:
        return tuple.__new__(Report, (*report[:-1], self.wallet_of(report.symbol_id, report.wallet)))


def chain_fill(digest: bytes, fill: Report) -> bytes:
    return hashlib.sha256(
        digest + _FILL.pack(fill.ts_ns, fill.symbol_id, fill.side, fill.price, fill.qty)
    ).digest()
