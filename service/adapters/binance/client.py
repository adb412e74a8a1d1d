"""Binance's ccxt client."""

from typing import Any

from tapewise.service.adapters.base.client import RsaClient


class BinanceClient(RsaClient):
    def choose_spot(self) -> None:
        super().choose_spot()
        # The other lists come from other hosts, which a country or a key may be refused by.
        self.options |= {"fetchMarkets": {"types": ["spot"]}, "fetchMargins": False, "defaultType": "spot"}

    def get_exceptions_by_url(self, url: str, table: str) -> Any:
        """ccxt chooses the error classes by host name, which says nothing once it is pointed elsewhere."""
        if self.origins:
            return self.exceptions["spot" if "/api/v3/" in url else "linear"].get(table, {})
        return super().get_exceptions_by_url(url, table)
