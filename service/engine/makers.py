"""What a strategy is made from. A run may need it more than once: to trade, and on paper beside that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tapewise.strategies.strategy import Strategy


@dataclass(frozen=True)
class StrategyMaker:
    new: Callable[[], Strategy]
    label: str  # for people: the bundle's file, or the strategy's class
    digest: str  # of the bundle's file, or of the strategy's name and params
    origin: str | None = None  # its name in the config. None if a command brought it
    content: bytes | None = None  # the bundle's file
    warnings: tuple[str, ...] = ()

    def snapshot(self) -> dict[str, Any]:
        """Enough to find it again, in the config or in the state folder."""
        return {"origin": self.origin, "digest": self.digest, "label": self.label}
