"""What a run has done so far."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tapewise.service.portfolio.attribution import NO_FILLS_DIGEST, chain_fill
from tapewise.venue.messages import REASON_NAMES, Report, Status, is_fill

_REJECTED = Status.REJECTED.value


@dataclass
class RunStats:
    trades: int = 0
    orders: int = 0
    cancels: int = 0
    fills: int = 0
    maker_fills: int = 0
    rejects: Counter[str] = field(default_factory=Counter)
    # Chained, so that the digest so far is all that it takes to go on.
    fills_digest: bytes = NO_FILLS_DIGEST

    def add_report(self, report: Report) -> None:
        if report.qty and is_fill(report):
            self.fills += 1
            self.maker_fills += report.is_maker
            self.fills_digest = chain_fill(self.fills_digest, report)
        elif report.status == _REJECTED:
            self.rejects[str(REASON_NAMES[report.reason])] += 1

    def figures(self) -> dict[str, Any]:
        counts = {name: getattr(self, name) for name in ("orders", "cancels", "fills", "maker_fills")}
        rejects = {"rejects": self.rejects.total(), "reject_reasons": dict(self.rejects)}
        return counts | rejects | {"fills_digest": self.fills_digest.hex()}

    def snapshot(self) -> dict[str, Any]:
        return vars(self) | {"fills_digest": self.fills_digest.hex()}

    def restore(self, state: Mapping[str, Any]) -> None:
        vars(self).update({name: state[name] for name in vars(self)})
        self.rejects, self.fills_digest = Counter(state["rejects"]), bytes.fromhex(state["fills_digest"])
