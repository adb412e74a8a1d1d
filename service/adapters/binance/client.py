"""Binance's ccxt client."""

from typing import Any

from tapewise.service.adapters.base.client import RsaClient


class BinanceClient(RsaClient):
    def get_exceptions_by_url(self, url: str, table: str) -> Any:
        """ccxt chooses the error classes by host name, which says nothing once it is pointed elsewhere."""
        if self.origins:
            return self.exceptions["linear"].get(table, {})
        return super().get_exceptions_by_url(url, table)
