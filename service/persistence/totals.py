"""What a live run has done since its journal began. It is saved together with each order and entry."""

import json
from dataclasses import dataclass, field
from typing import Any

from tapewise.service.persistence.records import Execution, ExecutionKind
from tapewise.service.portfolio.attribution import NO_FILLS_DIGEST
from tapewise.venue.messages import REASON_NAMES, Reason


@dataclass
class Totals:
    """Money is in the account's currency, but for `other_fees`."""

    opening_equity: float | None = None  # None until every position has had a price
    orders: int = 0
    cancels: int = 0
    fills: int = 0
    maker_fills: int = 0
    liquidations: int = 0
    fees: float = 0.0
    funding: float = 0.0
    other_income: float = 0.0  # rebates less charges
    transfers: float = 0.0
    unexplained: float = 0.0  # of the transfers
    paid_elsewhere: float = 0.0  # of all costs, what came out of other currencies and not out of the wallet
    fills_digest: bytes = NO_FILLS_DIGEST
    other_fees: dict[str, float] = field(default_factory=dict)
    reject_reasons: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("other_fees", "reject_reasons"):
            if isinstance(stored := getattr(self, name), str):
                setattr(self, name, json.loads(stored))

    def add_entry(self, entry: Execution, currency: str) -> None:
        value = entry.value or 0.0
        if entry.currency != currency:
            self.paid_elsewhere += value
        match entry.kind:
            case ExecutionKind.FILL | ExecutionKind.LIQUIDATION:
                self._add_fill(entry, currency)
            case ExecutionKind.FUNDING:
                self.funding += value
            case ExecutionKind.REBATE | ExecutionKind.CHARGE:
                self.other_income -= value
            case _:
                self.transfers -= value
                self.unexplained -= value * (entry.kind == ExecutionKind.UNEXPLAINED)

    def add_reject(self, reason: Reason) -> None:
        name = str(REASON_NAMES[reason])
        self.reject_reasons[name] = self.reject_reasons.get(name, 0) + 1

    def figures(self, wallet: float, unrealized: float) -> dict[str, Any]:
        """Its part of a run's summary."""
        equity = wallet + unrealized - self.paid_elsewhere
        opening = equity - self.transfers if self.opening_equity is None else self.opening_equity
        names = "orders", "cancels", "fills", "maker_fills", "liquidations", "fees", "funding", "other_income"
        return {name: getattr(self, name) for name in names} | {
            "rejects": sum(self.reject_reasons.values()),
            "reject_reasons": dict(self.reject_reasons),
            "other_fees": dict(self.other_fees),
            "transfers": self.transfers,
            "opening_equity": opening,
            "equity": wallet,
            "equity_at_mark": equity,
            "pnl": equity - opening - self.transfers,
            "fills_digest": self.fills_digest.hex(),
        }

    def _add_fill(self, fill: Execution, currency: str) -> None:
        self.fills += 1
        self.maker_fills += bool(fill.is_maker)
        self.liquidations += fill.kind == ExecutionKind.LIQUIDATION
        self.fees += fill.value or 0.0
        if fill.paid and fill.currency != currency:
            self.other_fees[fill.currency] = self.other_fees.get(fill.currency, 0.0) + fill.paid
