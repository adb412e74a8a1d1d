"""The listings as OKX's swaps, whose sizes count contracts."""

from decimal import Decimal

from tapewise.replay.exchange.core import ExchangeCore
from tapewise.replay.exchange.listing import MARGIN_ASSET, Levels, Listing
from tapewise.replay.source import UNITS


class Swap:
    def __init__(self, listing: Listing) -> None:
        self.listing, self.family = listing, f"{listing.base}-{MARGIN_ASSET}"
        self.name = f"{self.family}-SWAP"
        self.contract: int = 10 ** len(str(listing.lot))  # a lot of 0.001 BTC gives 0.01, as on the venue

    @property
    def head(self) -> dict[str, str]:
        return {"instType": "SWAP", "instId": self.name}

    def size(self, qty: int) -> str:
        return f"{Decimal(qty) / self.contract:f}"

    def qty(self, contracts: int) -> int:
        """Both in units of 1e-8. What is no whole unit is no whole lot either."""
        return -(-contracts * self.contract // UNITS)

    def levels(self, levels: Levels) -> list[list[str]]:
        return [
            [self.listing.price_text(price), self.size(qty), "0", str(int(qty > 0))] for price, qty in levels
        ]


class Swaps(dict[str, Swap]):
    """By the listing's name."""

    def __init__(self, core: ExchangeCore) -> None:
        super().__init__({name: Swap(listing) for name, listing in core.listings.items()})
        self._by_name = {swap.name: swap for swap in self.values()}

    def named(self, name: object) -> Swap | None:
        swap = self._by_name.get(str(name))
        return None if swap is None or swap.listing.is_forgotten else swap
