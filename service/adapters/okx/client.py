"""OKX's ccxt client."""

from typing import Any

from tapewise.service.adapters.base.client import Client

USUAL_WINDOW_MS = 10_000


class OkxClient(Client):
    def use_demo(self) -> None:
        """The host is the same, and a header says that it is practice."""
        self.set_sandbox_mode(True)

    def sign(self, *args: Any, **named: Any) -> Any:
        """An order gets a deadline. Without one, OKX may act on it for 30 s."""
        request = super().sign(*args, **named)
        if self.governor and request["method"] == "POST" and request["url"].endswith("/trade/order"):
            request["headers"]["expTime"] = str(
                self.nonce() + self.options.get("recvWindow", USUAL_WINDOW_MS)
            )
        return request
